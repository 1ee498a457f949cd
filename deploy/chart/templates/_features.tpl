{{/* `helm upgrade --reuse-values` keeps an older chart's defaults, so any key added since 0.1.0 may be missing. */}}

{{/* What the config asks for, as a JSON object. Those that need rights equal `needs_of` in ops/rights.py. */}}
{{- define "placelog.needs" -}}
{{- $needs := dict -}}
{{- range (include "placelog.profiles" . | fromJson).list -}}
  {{- if kindIs "map" .gpus }}{{ $_ := set $needs "gpus" true }}{{ end -}}
  {{- if .defaultLimits }}{{ $_ := set $needs "limits" true }}{{ end -}}
  {{- range (.load).metrics -}}
    {{- $_ := set $needs "load" true -}}
    {{- if not (.).query }}{{ $_ := set $needs "nodeMetrics" true }}{{ end -}}
  {{- end -}}
  {{- if regexMatch "[@?]" (((.load).prometheus).url | default "") }}{{ $_ := set $needs "secrecy" true }}{{ end -}}
{{- end -}}
{{- $preempting := false -}}
{{- range $ignorable := list false true -}}
  {{- range $.Values.config.extenders -}}
    {{- if eq (.ignorable | default false) $ignorable -}}
      {{- $_ := set $needs "extenders" true -}}
      {{- if or (.tlsConfig).keyData (regexMatch "[@?]" (cat .urlPrefix .filterVerb .prioritizeVerb .preemptVerb .bindVerb)) -}}
        {{- $_ := set $needs "secrecy" true -}}
      {{- end -}}
      {{- if not .nodeCacheCapable -}}
        {{- if or .filterVerb .prioritizeVerb }}{{ $_ := set $needs "wholeNodes" true }}{{ end -}}
        {{- if and .preemptVerb $preempting }}{{ $_ := set $needs "addedVictims" true }}{{ end -}}
      {{- end -}}
      {{- $preempting = or $preempting .preemptVerb -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $needs -}}
{{- end -}}

{{/* The modules that a config from the ledger or a request may import, between spaces. */}}
{{- define "placelog.pluginModules" -}}
{{- $modules := .Values.pluginModules | default list -}}
{{- range (include "placelog.profiles" . | fromJson).list -}}
  {{- range .plugins -}}
    {{- $source := .filter | default .score | default "" -}}
    {{- if contains ":" $source }}{{ $modules = append $modules (splitList ":" $source | first) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $modules | uniq | sortAlpha | join " " -}}
{{- end -}}

{{/* These take (list $ COMPONENT), and give "true" or nothing. */}}
{{- define "placelog.readsConfig" -}}
{{- $ := first . -}}
{{- $needs := include "placelog.needs" $ | fromJson -}}
{{- $when := dict "watcher" $needs.load "binder" (or $needs.extenders $.Values.features.recreatePods) -}}
{{- if or (has (last .) (list "run" "decider" "scaler" "webhook" "extender")) (get $when (last .)) }}true{{ end -}}
{{- end -}}

{{- define "placelog.importsPlugins" -}}
{{- if has (last .) (list "run" "decider" "api" "scaler" "extender") }}true{{ end -}}
{{- end -}}

{{- define "placelog.samplesLoad" -}}
{{- if has (last .) (list "run" "watcher" "extender") }}true{{ end -}}
{{- end -}}

{{- define "placelog.binds" -}}
{{- if and (has (last .) (list "run" "binder")) (ne (first .).Values.size "shadow") }}true{{ end -}}
{{- end -}}

{{/* SQLite cannot be reached from another pod, so in size single the scaler is a second container. */}}
{{- define "placelog.hostsScaler" -}}
{{- if and ((first .).Values.scaler).enabled (has (last .) (list "run" "scaler")) }}true{{ end -}}
{{- end -}}

{{/* Whoever creates pods in placelog's namespace can use its accounts and Secrets, so these two get others. */}}
{{- define "placelog.placeholderNamespace" -}}
{{- .Values.scaler.namespace | default (print (trunc 50 .Release.Namespace) "-placeholders") -}}
{{- end -}}

{{/* Empty if each sandbox runs beside its Simulator. */}}
{{- define "placelog.sandboxNamespace" -}}
{{- if not .Values.operator.everyNamespace -}}
{{- .Values.operator.namespace | default (print (trunc 50 .Release.Namespace) "-sandboxes") -}}
{{- end -}}
{{- end -}}

{{- define "placelog.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}
