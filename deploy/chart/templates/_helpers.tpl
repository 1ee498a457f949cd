{{- define "placelog.name" -}}
{{- $name := contains "placelog" .Release.Name | ternary .Release.Name (printf "%s-placelog" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{/* The templates that describe one component take (list $ COMPONENT). */}}
{{- define "placelog.nameOf" -}}
{{- include "placelog.name" (first .) }}{{ if ne (last .) "run" }}-{{ last . }}{{ end -}}
{{- end -}}

{{- define "placelog.accountOf" -}}
{{- ((first .).Values.serviceAccount).name | default (include "placelog.name" (first .)) }}{{ if ne (last .) "run" }}-{{ last . }}{{ end -}}
{{- end -}}

{{- define "placelog.selector" -}}
app.kubernetes.io/name: placelog
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "placelog.metadata" -}}
name: {{ include "placelog.nameOf" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "placelog.selector" . | nindent 2 }}
{{- end -}}

{{/* Cluster-wide names hold the namespace, so that releases of one name do not collide. */}}
{{- define "placelog.clusterNameOf" -}}
{{- include "placelog.nameOf" . }}.{{ (first .).Release.Namespace -}}
{{- end -}}

{{- define "placelog.apiAccess" -}}
{{- .Values.api.access | default (eq .Values.size "shadow" | ternary "port-forward" "tokens") -}}
{{- end -}}

{{/* The components that run placelog's image, between spaces. */}}
{{- define "placelog.components" -}}
{{- if ne .Values.size "full" -}}
run
{{- else -}}
watcher decider binder{{ if ne .Values.api.access "none" }} api{{ end }}{{ if (.Values.scaler).enabled }} scaler{{ end }}
{{- end -}}
{{- range list "webhook" "extender" "operator" "stream" }}{{ if (get $.Values . | default dict).enabled }} {{ . }}{{ end }}{{ end -}}
{{- end -}}

{{/* These three give "true" or nothing. */}}
{{- define "placelog.checksTokens" -}}
{{- if and (has (last .) (list "run" "api")) (eq (include "placelog.apiAccess" (first .)) "tokens") }}true{{ end -}}
{{- end -}}

{{- define "placelog.hasHandover" -}}
{{- if and .Values.handover.install (ne .Values.size "shadow") }}true{{ end -}}
{{- end -}}

{{- define "placelog.makesPriorityClass" -}}
{{- if not (or .Values.priorityClassName (eq .Values.size "shadow")) }}true{{ end -}}
{{- end -}}

{{- define "placelog.config" -}}
{{- $name := .Values.schedulerName | default (eq .Values.size "shadow" | ternary "default-scheduler" "placelog") -}}
{{- $config := deepCopy .Values.config -}}
{{- if not (hasKey $config "schedulerName") }}{{ $_ := set $config "schedulerName" $name }}{{ end -}}
{{- if not .Values.features.preemption }}{{ $_ := set $config "preemption" false }}{{ end -}}
{{- if and (.Values.scaler).enabled $config.scaleUp (not $config.scaleUp.priorityClassName) -}}
  {{- $_ := set $config.scaleUp "priorityClassName" (include "placelog.clusterNameOf" (list . "placeholder")) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* {"list": [...]}: each profile, with the top-level value of any key that it lacks. */}}
{{- define "placelog.profiles" -}}
{{- $config := include "placelog.config" . | fromYaml -}}
{{- $profiles := list -}}
{{- range $own := $config.profiles | default (list dict) -}}
  {{- $profile := omit $config "profiles" -}}
  {{- range $key, $value := $own }}{{ $_ := set $profile $key $value }}{{ end -}}
  {{- $profiles = append $profiles $profile -}}
{{- end -}}
{{- dict "list" $profiles | toJson -}}
{{- end -}}

{{- define "placelog.restrictedNamespace" }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
{{- end }}

{{- define "placelog.podLabels" -}}
{{- include "placelog.selector" . }}
{{- with (first .).Values.podLabels }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* What every pod's spec has. There is no schedulerName: these pods must start while placelog is down. */}}
{{- define "placelog.podBasics" -}}
{{- $ := first . -}}
serviceAccountName: {{ include "placelog.accountOf" . | quote }}
automountServiceAccountToken: {{ not (has (last .) (list "webhook" "stream")) }}
{{- /* A Service named placelog-api would otherwise set PLACELOG_API_PORT=tcp://... */}}
enableServiceLinks: false
{{- if include "placelog.makesPriorityClass" $ }}
priorityClassName: {{ include "placelog.clusterNameOf" (list $ "run") }}
{{- else if $.Values.priorityClassName }}
priorityClassName: {{ $.Values.priorityClassName | quote }}
{{- end }}
securityContext:
  runAsNonRoot: true
  {{- range $key, $id := $.Values.podIds }}
  {{- if $id }}
  {{ $key }}: {{ int64 $id }}
  {{- end }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") $.Values.nodeSelector | toYaml | nindent 2 }}
{{- $affinity := has (last .) (list "run" "extender" "operator" "stream" "handover") | ternary dict (include "placelog.apart" . | fromYaml) }}
{{- range $kind, $rules := $.Values.affinity }}{{ $_ := set $affinity $kind $rules }}{{ end }}
{{- with $affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $.Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* The affinity that keeps a component's replicas apart. */}}
{{- define "placelog.apart" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
    - weight: {{ $weight }}
      podAffinityTerm:
        topologyKey: {{ $key }}
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "placelog.selector" $ | nindent 12 }}
    {{- end }}
{{- end -}}

{{- define "placelog.containerBasics" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- get (first .).Values.resources (last .) | default dict | toYaml | nindent 2 }}
{{- end -}}

{{/* Takes (list PORT SCHEME), or (list PORT READINESS_PATH SCHEME). */}}
{{- define "placelog.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ first . }}, scheme: {{ last . }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: {{ first . }}, scheme: {{ last . }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: {{ eq (len .) 3 | ternary (index . 1) "/readyz" }}, port: {{ first . }}, scheme: {{ last . }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}
