apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "placelog.metadata" (list . (eq .Values.size "full" | ternary "decider" "run")) | nindent 2 }}
data:
  config.yaml: |
    {{- include "placelog.config" . | nindent 4 }}
