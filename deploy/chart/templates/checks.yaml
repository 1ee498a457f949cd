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
{{- if and (.Values.stream).enabled (not $full) -}}
  {{- fail "stream.enabled needs size full" -}}
{{- end -}}
{{- if and $full (eq .Values.api.access "port-forward") -}}
  {{- fail "api.access port-forward is for sizes shadow and single; use tokens or none" -}}
{{- end -}}
{{- if and .Values.api.tlsSecret (ne (include "placelog.apiAccess" .) "tokens") -}}
  {{- fail "api.tlsSecret needs api.access tokens" -}}
{{- end -}}
{{- if and (.Values.ingress).enabled (ne (include "placelog.apiAccess" .) "tokens") -}}
  {{- fail "ingress.enabled needs api.access tokens" -}}
{{- end -}}
{{- if and (.Values.ingress).enabled (not .Values.ingress.hosts) -}}
  {{- fail "ingress.enabled needs ingress.hosts" -}}
{{- end -}}
{{- range $label, $_ := include "placelog.selector" (list . "run") | fromYaml -}}
  {{- if hasKey ($.Values.podLabels | default dict) $label -}}
    {{- fail (printf "podLabels cannot set %s, by which the chart selects its pods" $label) -}}
  {{- end -}}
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
{{- $needs := include "placelog.needs" . | fromJson -}}
{{- if eq .Values.size "shadow" -}}
  {{- range list "webhook" "scaler" -}}
    {{- if (get $.Values . | default dict).enabled -}}
      {{- fail (printf "%s.enabled needs size single or full, as a shadow changes nothing" .) -}}
    {{- end -}}
  {{- end -}}
{{- else -}}
  {{- if and $needs.limits (not .Values.features.resizePods) -}}
    {{- fail "config has defaultLimits, which needs features.resizePods; see also webhook.enabled and features.recreatePods" -}}
  {{- end -}}
  {{- if and $needs.gpus (not .Values.features.gpus) -}}
    {{- fail "config has gpus, which needs features.gpus" -}}
  {{- end -}}
  {{- if and .Values.config.scaleUp (not (.Values.scaler).enabled) -}}
    {{- fail "config has scaleUp, which needs scaler.enabled" -}}
  {{- end -}}
{{- end -}}
{{- if and $needs.gpus (.Values.extender).enabled -}}
  {{- fail "config has gpus, which extender.enabled cannot serve: devices are assigned when placelog binds" -}}
{{- end -}}
{{- range list "extenders" "load" -}}
  {{- if and (contains (printf "/etc/placelog/%s/" .) (toJson $.Values.config)) (not (get ($.Values.configFiles | default dict) .)) -}}
    {{- fail (printf "config names a file in /etc/placelog/%s, which needs configFiles.%s" . .) -}}
  {{- end -}}
{{- end -}}
{{- range $name := list "webhook" "extender" -}}
  {{- with (get $.Values $name | default dict).tls -}}
    {{- if and .secret .certManager -}}
      {{- fail (printf "give %s.tls.secret or %s.tls.certManager, not both" $name $name) -}}
    {{- end -}}
    {{- if and .ca (or (not .secret) (not (contains "BEGIN CERTIFICATE" .ca)) (contains "PRIVATE KEY" .ca)) -}}
      {{- fail "webhook.tls.ca goes with webhook.tls.secret, and holds PEM certificates and no key" -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with .Values.operator -}}
  {{- if and .everyNamespace (or .namespace .crdKubeconfigSecret) -}}
    {{- fail "operator.everyNamespace goes with neither operator.namespace nor operator.crdKubeconfigSecret" -}}
  {{- end -}}
{{- end -}}
