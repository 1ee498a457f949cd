{{- /* Mistakes that span several values. values.schema.json catches those within one. */ -}}
{{- $full := eq .Values.size "full" -}}
{{- range $name, $scheme := dict "kafka" "kafka" "postgres" "postgresql" -}}
  {{- $store := get $.Values $name -}}
  {{- if and $full (eq (empty $store.url) (empty $store.urlSecret)) -}}
    {{- fail (printf "size full needs either %s.url or %s.urlSecret" $name $name) -}}
  {{- end -}}
  {{- if and (not $full) (compact (values $store)) -}}
    {{- fail (printf "size %s uses SQLite and would ignore %s; set size to full" $.Values.size $name) -}}
  {{- end -}}
  {{- if and $store.url (not (regexMatch (printf "^(%s|%s)://" $name $scheme) $store.url)) -}}
    {{- fail (printf "%s.url must start with %s://" $name $scheme) -}}
  {{- end -}}
  {{- if regexMatch "^[a-z]+://[^@]*:[^@]*@|[?&](ssl)?password=" ($store.url | default "") -}}
    {{- fail (printf "%s.url holds a password; put the URL in a Secret, and name it in %s.urlSecret" $name $name) -}}
  {{- end -}}
{{- end -}}
{{- if and $full (eq .Values.api.access "port-forward") -}}
  {{- fail "api.access port-forward is for sizes shadow and single; use tokens or none" -}}
{{- end -}}
{{- if and .Values.api.tlsSecret (ne (include "placelog.apiAccess" .) "tokens") -}}
  {{- fail "api.tlsSecret needs api.access tokens" -}}
{{- end -}}
{{- if and .Values.handover.active (not (include "placelog.hasHandover" .)) -}}
  {{- fail "handover.active needs handover.install, and size single or full" -}}
{{- end -}}
{{- if and .Values.schedulerName .Values.config.schedulerName -}}
  {{- fail "give schedulerName or config.schedulerName, not both" -}}
{{- end -}}
{{- $names := list -}}
{{- range (include "placelog.profiles" . | fromJson).list -}}
  {{- if has .schedulerName $names -}}
    {{- fail (printf "two of config.profiles are named %s" .schedulerName) -}}
  {{- end -}}
  {{- $names = append $names .schedulerName -}}
  {{- if and (or .preemption $.Values.config.preemption) (not $.Values.features.preemption) -}}
    {{- fail "config turns preemption on, which needs features.preemption" -}}
  {{- end -}}
{{- end -}}
{{- if and (has "default-scheduler" $names) (ne .Values.size "shadow") -}}
  {{- fail "only a shadow may be named default-scheduler: kube-scheduler places those pods, and placelog's own" -}}
{{- end -}}
{{- if and .Values.schedulerName (not (has .Values.schedulerName $names)) -}}
  {{- fail (printf "schedulerName %s is none of config.profiles" .Values.schedulerName) -}}
{{- end -}}
