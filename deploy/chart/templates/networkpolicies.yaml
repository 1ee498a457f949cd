{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $components := include "placelog.components" . | splitList " " }}
{{- if include "placelog.hasHandover" . }}{{ $components = append $components "handover" }}{{ end }}
{{- range $component := $components }}
{{- $it := list $ $component }}
{{- /* A rule with no peers would admit everyone, so it is left out. */}}
{{- $ingress := list }}
{{- if and $policy.metricsFrom (not (has $component (list "api" "handover" "webhook" "extender" "operator"))) }}
{{- $ports := list (dict "port" 9090) }}
{{- if and (eq $component "run") (include "placelog.hostsScaler" $it) }}{{ $ports = append $ports (dict "port" 9091) }}{{ end }}
{{- $ingress = append $ingress (dict "from" $policy.metricsFrom "ports" $ports) }}
{{- end }}
{{- if has $component (list "webhook" "extender") }}
{{- /* Their callers are in the control plane, which no selector matches, so here no peers does mean everyone. */}}
{{- $rule := dict "ports" (list (dict "port" 8443)) }}
{{- with (get $.Values $component).onlyFrom }}{{ $_ := set $rule "from" . }}{{ end }}
{{- $ingress = append $ingress $rule }}
{{- end }}
{{- $egress := and (ne $component "webhook") $policy.egress }}
{{- if $egress }}
{{- if include "placelog.binds" $it }}{{ $egress = concat $egress ($policy.extendersEgress | default list) }}{{ end }}
{{- if include "placelog.samplesLoad" $it }}{{ $egress = concat $egress ($policy.loadEgress | default list) }}{{ end }}
{{- if eq $component "operator" }}
{{- $sandboxes := dict "matchExpressions" (list (dict "key" "placelog.io/sandbox" "operator" "Exists")) }}
{{- $to := list (dict "namespaceSelector" dict "podSelector" $sandboxes) }}
{{- $egress = append $egress (dict "to" $to "ports" (list (dict "port" 8470))) }}
{{- end }}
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
  policyTypes: [Ingress{{ if or $egress (eq $component "webhook") }}, Egress{{ end }}]
  {{- with $ingress }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
