{{- $secret := (include "placelog.needs" . | fromJson).secrecy -}}
apiVersion: v1
kind: {{ if $secret }}Secret{{ else }}ConfigMap{{ end }}
metadata:
  {{- include "placelog.metadata" (list . (eq .Values.size "full" | ternary "decider" "run")) | nindent 2 }}
data:
  {{- if $secret }}
  config.yaml: {{ include "placelog.config" . | b64enc }}
  {{- else }}
  config.yaml: |
    {{- include "placelog.config" . | nindent 4 }}
  {{- end }}
