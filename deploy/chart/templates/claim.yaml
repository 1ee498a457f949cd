{{- if and (ne .Values.size "full") (not .Values.storage.existingClaim) -}}
{{- /* A shadow's record cannot serve a live scheduler, so each has a claim of its own. */ -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "placelog.name" . }}-{{ .Values.size }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "placelog.selector" (list . "run") | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.storage.size }}}
{{- end }}
