{{- range $component := include "placelog.components" . | splitList " " }}
{{- $it := list $ $component }}
{{- $alone := has $component (list "run" "extender" "operator" "stream") }}
{{- $places := has $component (list "run" "decider" "binder") }}
{{- $volumes := include "placelog.volumes" $it | fromYamlArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "placelog.metadata" $it | nindent 2 }}
    {{- if and $places (ne $.Values.size "shadow") }}
    placelog.io/places-pods: "true"
    {{- end }}
spec:
  replicas: {{ and $places $.Values.handover.active | ternary 0 ($alone | ternary 1 $.Values.replicas) }}
  revisionHistoryLimit: 3
  {{- if $alone }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "placelog.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "placelog.podLabels" $it | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "placelog.podBasics" $it | nindent 6 }}
      containers:
        {{- include "placelog.container" $it | nindent 8 }}
        {{- if and (eq $component "run") (include "placelog.hostsScaler" $it) }}
        {{- include "placelog.container" (list $ "scaler") | nindent 8 }}
        {{- end }}
      volumes:
        {{- range $volumes }}
        - name: {{ .name }}
          {{- omit . "name" "path" "writable" | toYaml | nindent 10 }}
        {{- end }}
{{- if and (not $alone) (gt (int $.Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "placelog.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "placelog.selector" $it | nindent 6 }}
{{- end }}
{{- if include "placelog.checksTokens" $it }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "placelog.metadata" (list $ "api") | nindent 2 }}
spec:
  selector:
    {{- include "placelog.selector" $it | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api, appProtocol: {{ empty $.Values.api.tlsSecret | ternary "http" "https" }}}
{{- end }}
{{- end }}
