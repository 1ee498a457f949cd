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
- {name: PLACELOG_CLUSTER, value: {{ quote $.Values.cluster }}}
- {name: PLACELOG_LOG_LEVEL, value: {{ $.Values.logLevel }}}
- {name: PLACELOG_LOG_FORMAT, value: {{ $.Values.logFormat }}}
{{- if ne $component "api" }}
- {name: PLACELOG_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: PLACELOG_LEASE_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
- {name: PLACELOG_METRICS_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: PLACELOG_METRICS_PORT, value: "9090"}
{{- end }}
{{- if and $.Values.retain (has $component (list "run" "decider")) }}
- {name: PLACELOG_RETAIN, value: {{ quote $.Values.retain }}}
{{- end }}
{{- if eq $.Values.size "shadow" }}
- {name: PLACELOG_SHADOW, value: "true"}
{{- end }}
{{- if eq $component "run" }}
- {name: PLACELOG_DATA_DIR, value: /data}
{{- else if and (eq $component "api") $postgres.readerUrlSecret }}
  {{- include "placelog.valueOrSecret" (list "PLACELOG_DB" "" $postgres.readerUrlSecret) }}
{{- else }}
  {{- include "placelog.valueOrSecret" (list "PLACELOG_DB" $postgres.url $postgres.urlSecret) }}
  {{- with $postgres.passwordSecret }}{{ include "placelog.valueOrSecret" (list "PGPASSWORD" "" .) }}{{ end }}
{{- end }}
{{- if not (has $component (list "run" "api")) }}
  {{- include "placelog.valueOrSecret" (list "PLACELOG_LOG" $.Values.kafka.url $.Values.kafka.urlSecret) }}
{{- else if ne $.Values.api.access "none" }}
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
{{- if and $.Values.plugins (has $component (list "run" "decider" "api")) }}
{{- $paths := list }}
{{- range $.Values.plugins }}{{ $paths = append $paths (print "/plugins/" .name) }}{{ end }}
- {name: PYTHONPATH, value: {{ join ":" $paths | quote }}}
{{- end }}
{{- with $.Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Each volume of a component, with where it is mounted. None uses subPath, which would stop updates. */}}
{{- define "placelog.volumes" -}}
{{- $ := first . -}}
{{- $component := last . -}}
- {name: tmp, path: /tmp, writable: true, emptyDir: {sizeLimit: 1Gi}}
{{- if eq $component "run" }}
- name: data
  path: /data
  writable: true
  persistentVolumeClaim:
    claimName: {{ $.Values.storage.existingClaim | default (print (include "placelog.name" $) "-" $.Values.size) | quote }}
{{- end }}
{{- if has $component (list "run" "decider") }}
- {name: config, path: /etc/placelog/config, configMap: {name: {{ include "placelog.nameOf" . }}}}
{{- end }}
{{- range $store := eq $component "api" | ternary (list "postgres") (list "kafka" "postgres") }}
{{- with (get $.Values $store).files }}
- {name: {{ $store }}, path: /etc/placelog/{{ $store }}, projected: {defaultMode: 288, sources: {{ toJson . }}}}
{{- end }}
{{- end }}
{{- if and $.Values.api.tlsSecret (include "placelog.checksTokens" .) }}
- {name: tls, path: /etc/placelog/tls, secret: {defaultMode: 288, secretName: {{ quote $.Values.api.tlsSecret }}}}
{{- end }}
{{- if has $component (list "run" "decider" "api") }}
{{- range $.Values.plugins }}
- {{ merge (dict "name" (print "plugin-" .name) "path" (print "/plugins/" .name)) (omit . "name") | toJson }}
{{- end }}
{{- end }}
{{- end -}}
