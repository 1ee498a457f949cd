{{- range include "placelog.components" . | splitList " " }}
{{- include "placelog.account" (list $ .) }}
{{- end }}
{{- if include "placelog.hasHandover" . }}
{{- include "placelog.account" (list $ "handover") }}
{{- end }}
