{{- if (.Values.webhook).enabled }}
{{- $it := list . "webhook" }}
{{- $name := include "placelog.nameOf" $it }}
{{- $tls := .Values.webhook.tls | default dict }}
{{- $secrets := include "placelog.helmCertificates" $it | fromJson }}
{{- $authority := "" }}
{{- range $secrets }}{{ $authority = get . "ca.crt" }}{{ end }}
{{- if $tls.secret }}
  {{- $authority = $tls.ca | default "" | b64enc }}
  {{- $authority = or $authority (dig "data" "ca.crt" "" (lookup "v1" "Secret" .Release.Namespace $tls.secret)) }}
  {{- if not $authority }}
    {{- fail (printf "webhook.tls.ca is needed, as Helm finds no ca.crt in the Secret %s" $tls.secret) }}
  {{- end }}
{{- end }}
{{- $names := list }}
{{- range (include "placelog.profiles" . | fromJson).list }}{{ $names = append $names .schedulerName }}{{ end }}
{{- include "placelog.certificateObjects" (list . "webhook" $secrets) }}
{{- include "placelog.httpsService" (list . "webhook" 443) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "placelog.clusterNameOf" $it }}
  labels:
    {{- include "placelog.selector" $it | nindent 4 }}
  {{- if $tls.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  {{- range $path := list "limits" "opted-in" }}
  - name: {{ $path }}.placelog.io
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: {{ $name }}, path: /{{ $path }}}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote $.Release.Namespace }}]}
    {{- if eq $path "limits" }}
    matchConditions:
      - {name: ours, expression: {{ print "object.spec.schedulerName in " (toJson $names) | quote }}}
    {{- else }}
      matchLabels: {placelog.io/schedule: "true"}
    matchConditions:
      - {name: unassigned, expression: 'object.spec.schedulerName == "default-scheduler"'}
    {{- end }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
  {{- end }}
{{- end }}
