{{/* Takes (list VARIABLE VALUE SECRET). */}}
{{- define "placelog.valueOrSecret" }}
- name: {{ first . }}
  {{- with last . }}
  valueFrom: {secretKeyRef: {name: {{ quote .name }}, key: {{ quote .key }}}}
  {{- else }}
  value: {{ index . 1 | quote }}
  {{- end }}
{{- end }}

{{/* Settings are variables, so that `kubectl exec ... placelog history` finds the stores too. */}}
{{- define "placelog.env" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $postgres := $.Values.postgres -}}
{{- $sqlite := or (eq $component "extender") (and (ne $.Values.size "full") (has $component (list "run" "scaler"))) -}}
- {name: PLACELOG_CLUSTER, value: {{ quote $.Values.cluster }}}
- {name: PLACELOG_LOG_LEVEL, value: {{ $.Values.logLevel }}}
- {name: PLACELOG_LOG_FORMAT, value: {{ $.Values.logFormat }}}
{{- if has $component (list "run" "watcher" "decider" "binder" "scaler" "stream") }}
- {name: PLACELOG_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: PLACELOG_LEASE_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
- {name: PLACELOG_METRICS_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: PLACELOG_METRICS_PORT, value: "{{ and $sqlite (eq $component "scaler") | ternary 9091 9090 }}"}
{{- end }}
{{- if and $.Values.retain (has $component (list "run" "decider" "extender")) }}
- {name: PLACELOG_RETAIN, value: {{ quote $.Values.retain }}}
{{- end }}
{{- if and $.Values.signingKeySecret (has $component (list "run" "decider")) }}
- {name: PLACELOG_SIGNING_KEY, value: /etc/placelog/signing/signing.key}
{{- end }}
{{- if or (eq $component "extender") (and (eq $component "run") (eq $.Values.size "shadow")) }}
- {name: PLACELOG_SHADOW, value: "true"}
{{- end }}
{{- if $sqlite }}
- {name: PLACELOG_DATA_DIR, value: /data}
{{- else if and (has $component (list "api" "stream")) $postgres.readerUrlSecret }}
  {{- include "placelog.valueOrSecret" (list "PLACELOG_DB" "" $postgres.readerUrlSecret) }}
{{- else if not (has $component (list "webhook" "operator")) }}
  {{- include "placelog.valueOrSecret" (list "PLACELOG_DB" $postgres.url $postgres.urlSecret) }}
  {{- with $postgres.passwordSecret }}{{ include "placelog.valueOrSecret" (list "PGPASSWORD" "" .) }}{{ end }}
{{- end }}
{{- if and (eq $component "stream") ($.Values.stream).urlSecret }}
  {{- include "placelog.valueOrSecret" (list "PLACELOG_STREAM_TO" "" $.Values.stream.urlSecret) }}
{{- else if and (not $sqlite) (has $component (list "watcher" "decider" "binder" "scaler" "stream")) }}
  {{- include "placelog.valueOrSecret" (list "PLACELOG_LOG" $.Values.kafka.url $.Values.kafka.urlSecret) }}
{{- else if and (has $component (list "run" "api")) (ne $.Values.api.access "none") }}
- {name: PLACELOG_API_PORT, value: "8080"}
{{- end }}
{{- if include "placelog.checksTokens" . }}
- {name: PLACELOG_API_HOST, value: {{ quote $.Values.api.listenAddress }}}
- {name: PLACELOG_API_AUTH, value: "true"}
{{- if $.Values.api.tlsSecret }}
- {name: PLACELOG_API_TLS_CERT, value: /etc/placelog/tls/tls.crt}
- {name: PLACELOG_API_TLS_KEY, value: /etc/placelog/tls/tls.key}
{{- end }}
{{- end }}
{{- if and $.Values.plugins (include "placelog.importsPlugins" .) }}
{{- $paths := list }}
{{- range $.Values.plugins }}{{ $paths = append $paths (print "/plugins/" .name) }}{{ end }}
- {name: PYTHONPATH, value: {{ join ":" $paths | quote }}}
{{- end }}
{{- with and (include "placelog.importsPlugins" .) (include "placelog.pluginModules" $) }}
- {name: PLACELOG_PLUGIN, value: {{ quote . }}}
{{- end }}
{{- if has $component (list "webhook" "extender") }}
{{- $prefix := print "PLACELOG_" (upper $component) }}
- {name: {{ $prefix }}_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: {{ $prefix }}_PORT, value: "8443"}
- {name: {{ $prefix }}_TLS_CERT, value: /etc/placelog/tls/tls.crt}
- {name: {{ $prefix }}_TLS_KEY, value: /etc/placelog/tls/tls.key}
{{- end }}
{{- if eq $component "webhook" }}
- {name: PLACELOG_OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
{{- else if eq $component "extender" }}
- {name: PLACELOG_EXTENDER_CLIENT_CA, value: /etc/placelog/tls/ca.crt}
{{- if $.Values.extender.allPlugins }}
- {name: PLACELOG_ALL_PLUGINS, value: "true"}
{{- end }}
{{- else if eq $component "scaler" }}
- {name: PLACELOG_PLACEHOLDER_NAMESPACE, value: {{ include "placelog.placeholderNamespace" $ | quote }}}
{{- else if eq $component "operator" }}
- {name: PLACELOG_OPERATOR_IMAGE, value: {{ include "placelog.image" $ | quote }}}
{{- with $.Values.operator.allowImages }}
- {name: PLACELOG_OPERATOR_ALLOW_IMAGE, value: {{ join " " . | quote }}}
{{- end }}
{{- with $.Values.image.pullSecrets }}
- {name: PLACELOG_OPERATOR_IMAGE_PULL_SECRET, value: {{ join " " . | quote }}}
{{- end }}
{{- with include "placelog.sandboxNamespace" $ }}
- {name: PLACELOG_OPERATOR_SANDBOX_NAMESPACE, value: {{ quote . }}}
{{- end }}
{{- with $.Values.operator.crdKubeconfigSecret }}
- {name: PLACELOG_CRD_KUBECONFIG, value: /etc/placelog/crds/{{ .key }}}
{{- end }}
{{- end }}
{{- end -}}

{{/* Each volume of a component, with where it is mounted. None uses subPath, which would stop updates. */}}
{{- define "placelog.volumes" -}}
{{- $ := first . -}}
{{- $component := last . -}}
- {name: tmp, path: /tmp, writable: true, emptyDir: {sizeLimit: 1Gi}}
{{- if and (ne $.Values.size "full") (has $component (list "run" "scaler")) }}
- name: data
  path: /data
  writable: true
  persistentVolumeClaim:
    claimName: {{ $.Values.storage.existingClaim | default (print (include "placelog.name" $) "-" $.Values.size) | quote }}
{{- else if eq $component "extender" }}
- {name: data, path: /data, writable: true, persistentVolumeClaim: {claimName: {{ include "placelog.nameOf" . }}}}
{{- end }}
{{- if include "placelog.readsConfig" . }}
{{- $name := include "placelog.nameOf" (list $ (eq $.Values.size "full" | ternary "decider" "run")) }}
{{- if (include "placelog.needs" $ | fromJson).secrecy }}
- {name: config, path: /etc/placelog/config, secret: {defaultMode: 288, secretName: {{ $name }}}}
{{- else }}
- {name: config, path: /etc/placelog/config, configMap: {name: {{ $name }}}}
{{- end }}
{{- end }}
{{- range $use, $here := dict "extenders" (include "placelog.binds" .) "load" (include "placelog.samplesLoad" .) }}
{{- with and $here (get ($.Values.configFiles | default dict) $use) }}
- {name: {{ $use }}, path: /etc/placelog/{{ $use }}, projected: {defaultMode: 288, sources: {{ toJson . }}}}
{{- end }}
{{- end }}
{{- if has $component (list "webhook" "extender") }}
- {name: tls, path: /etc/placelog/tls, secret: {defaultMode: 288, secretName: {{ include "placelog.tlsSecret" . | quote }}}}
{{- end }}
{{- with and (has $component (list "run" "decider")) $.Values.signingKeySecret }}
- name: signing
  path: /etc/placelog/signing
  secret: {defaultMode: 288, secretName: {{ quote .name }}, items: [{key: {{ quote .key }}, path: signing.key}]}
{{- end }}
{{- with and (eq $component "operator") $.Values.operator.crdKubeconfigSecret }}
- {name: crds, path: /etc/placelog/crds, secret: {defaultMode: 288, secretName: {{ quote .name }}}}
{{- end }}
{{- range $store := eq $component "api" | ternary (list "postgres") (list "kafka" "postgres") }}
{{- with and (not (has $component (list "webhook" "extender" "operator"))) (get $.Values $store).files }}
- {name: {{ $store }}, path: /etc/placelog/{{ $store }}, projected: {defaultMode: 288, sources: {{ toJson . }}}}
{{- end }}
{{- end }}
{{- if and $.Values.api.tlsSecret (include "placelog.checksTokens" .) }}
- {name: tls, path: /etc/placelog/tls, secret: {defaultMode: 288, secretName: {{ quote $.Values.api.tlsSecret }}}}
{{- end }}
{{- if include "placelog.importsPlugins" . }}
{{- range $.Values.plugins }}
- {{ merge (dict "name" (print "plugin-" .name) "path" (print "/plugins/" .name)) (omit . "name") | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "placelog.container" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $beside := and (eq $component "scaler") (ne $.Values.size "full") -}}
- name: {{ $beside | ternary "scaler" "placelog" }}
  image: {{ include "placelog.image" $ | quote }}
  imagePullPolicy: {{ $.Values.image.pullPolicy }}
  {{- /* Not PLACELOG_CONFIG, which `kubectl exec ... placelog replay` would take for a policy to try. */}}
  args: [{{ $component }}{{ if include "placelog.readsConfig" . }}, --config=/etc/placelog/config/config.yaml{{ end }}]
  env:
    {{- /* A server-side apply refuses a name that comes twice, so extraEnv replaces ours. */}}
    {{- $replaced := dict }}
    {{- range $.Values.extraEnv }}{{ $_ := set $replaced .name true }}{{ end }}
    {{- range include "placelog.env" . | fromYamlArray }}
    {{- if not (hasKey $replaced .name) }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
    {{- range $.Values.extraEnv }}
    - {{ toJson . }}
    {{- end }}
  {{- if has $component (list "webhook" "extender") }}
  ports:
    - {name: https, containerPort: 8443}
  {{- include "placelog.probes" (list "https" (eq $component "webhook" | ternary "/healthz" "/readyz") "HTTPS") | nindent 2 }}
  {{- else if $beside }}
  ports:
    - {name: scaler-metrics, containerPort: 9091}
  {{- include "placelog.probes" (list "scaler-metrics" "HTTP") | nindent 2 }}
  {{- else if ne $component "operator" }}
  ports:
    {{- if ne $component "api" }}
    - {name: metrics, containerPort: 9090}
    {{- end }}
    {{- if and (has $component (list "run" "api")) (ne $.Values.api.access "none") }}
    - {name: api, containerPort: 8080}
    {{- end }}
  {{- if eq $component "api" }}
  {{- include "placelog.probes" (list "api" (empty $.Values.api.tlsSecret | ternary "HTTP" "HTTPS")) | nindent 2 }}
  {{- else }}
  {{- include "placelog.probes" (list "metrics" "HTTP") | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- include "placelog.containerBasics" . | nindent 2 }}
  volumeMounts:
    {{- range include "placelog.volumes" . | fromYamlArray }}
    - {name: {{ .name }}, mountPath: {{ .path }}{{ if not .writable }}, readOnly: true{{ end }}}
    {{- end }}
{{- end -}}
