{{- if (.Values.operator).enabled }}
{{- $it := list . "operator" }}
{{- with $namespace := include "placelog.sandboxNamespace" . }}
{{- if not $.Values.operator.namespace }}{{ include "placelog.restrictedNamespace" $namespace }}{{ end }}
{{- include "placelog.roleIn" (list $it "sandboxes" $namespace (include "placelog.rules.sandboxes" $)) }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "placelog.nameOf" (list $ "sandboxes") }}
  namespace: {{ quote $namespace }}
spec:
  podSelector:
    matchExpressions: [{key: placelog.io/sandbox, operator: Exists}]
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8470}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels:
              {{- include "placelog.selector" $it | nindent 14 }}
{{- end }}
{{- end }}
{{- end }}
