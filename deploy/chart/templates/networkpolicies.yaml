{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $components := include "placelog.components" . | splitList " " }}
{{- if include "placelog.hasHandover" . }}{{ $components = append $components "handover" }}{{ end }}
{{- range $component := $components }}
{{- $it := list $ $component }}
{{- /* A rule with no peers would admit everyone, so it is left out. */}}
{{- $ingress := list }}
{{- if and $policy.metricsFrom (not (has $component (list "api" "handover"))) }}
{{- $ingress = append $ingress (dict "from" $policy.metricsFrom "ports" (list (dict "port" 9090))) }}
{{- end }}
{{- if and $policy.apiFrom (include "placelog.checksTokens" $it) }}
{{- $ingress = append $ingress (dict "from" $policy.apiFrom "ports" (list (dict "port" 8080))) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "placelog.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "placelog.selector" $it | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- with $ingress }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
