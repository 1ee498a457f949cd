{{- if (.Values.extender).enabled }}
{{- include "placelog.certificateObjects" (list . "extender" (include "placelog.helmCertificates" (list . "extender") | fromJson)) }}
{{- include "placelog.httpsService" (list . "extender" 443) }}
{{- end }}
