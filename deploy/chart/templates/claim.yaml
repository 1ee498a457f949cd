{{- /* A shadow's record cannot serve a live scheduler, so each has a claim of its own. */ -}}
{{- $claims := dict -}}
{{- if and (ne .Values.size "full") (not .Values.storage.existingClaim) }}{{ $_ := set $claims "run" .Values.size }}{{ end -}}
{{- if (.Values.extender).enabled }}{{ $_ := set $claims "extender" "extender" }}{{ end -}}
{{- range $component, $suffix := $claims }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "placelog.name" $ }}-{{ $suffix }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "placelog.selector" (list $ $component) | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $.Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $.Values.storage.size }}}
{{- end }}
