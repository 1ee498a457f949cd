{{/* The templates here take (list $ COMPONENT), for the webhook or the extender. */}}

{{/* cert-manager's Secrets have other names than Helm's, so that a release can change from one to the other. */}}
{{- define "placelog.tlsSecret" -}}
{{- $tls := (get (first .).Values (last .)).tls | default dict -}}
{{- $tls.secret | default (print (include "placelog.nameOf" .) (empty $tls.certManager | ternary "-tls" "-issued-tls")) -}}
{{- end -}}

{{- define "placelog.serviceHost" -}}
{{- include "placelog.nameOf" . }}.{{ (first .).Release.Namespace }}.svc
{{- end -}}

{{/* As JSON, the data of each Secret that Helm makes. Each call may make new keys, so a file calls it once. */}}
{{- define "placelog.helmCertificates" -}}
{{- $ := first . -}}
{{- $tls := (get $.Values (last .)).tls | default dict -}}
{{- $secrets := dict -}}
{{- if not (or $tls.secret $tls.certManager) -}}
  {{- $hosts := dict (include "placelog.tlsSecret" .) (list (include "placelog.serviceHost" .)) -}}
  {{- if eq (last .) "extender" }}{{ $_ := set $hosts (print (include "placelog.nameOf" .) "-client") list }}{{ end -}}
  {{- range $name, $_ := $hosts -}}
    {{- with (lookup "v1" "Secret" $.Release.Namespace $name).data }}{{ $_ := set $secrets $name . }}{{ end -}}
  {{- end -}}
  {{- /* The authority's key is thrown away, so if one Secret is missing all are made again. */ -}}
  {{- if ne (len $secrets) (len $hosts) -}}
    {{- $ca := genCA (print "placelog " (last .) " authority") 3650 -}}
    {{- range $name, $dns := $hosts -}}
      {{- $made := genSignedCert (trunc 64 $name) nil $dns 3650 $ca -}}
      {{- $_ := set $secrets $name (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $secrets -}}
{{- end -}}

{{/* Takes (list $ COMPONENT SECRETS), the last from placelog.helmCertificates. */}}
{{- define "placelog.certificateObjects" }}
{{- $ := first . }}
{{- $it := initial . }}
{{- $name := include "placelog.nameOf" $it }}
{{- $metadata := include "placelog.metadata" $it | fromYaml }}
{{- range $secret, $data := last . }}
---
apiVersion: v1
kind: Secret
metadata: {{ merge (dict "name" $secret) $metadata | toJson }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
{{- if ((get $.Values (last $it)).tls).certManager }}
{{- /* An authority of its own, as the extender trusts every client that its authority has signed. */}}
{{- $ca := print $name "-ca" }}
{{- $root := print $name "-root" }}
{{- $issuer := dict "name" $ca }}
{{- $certificates := dict
  $ca (dict "secretName" $ca "isCA" true "commonName" (print "placelog " (last $it) " authority") "duration" "87600h"
    "privateKey" (dict "rotationPolicy" "Never") "issuerRef" (dict "name" $root))
  $name (dict "secretName" (include "placelog.tlsSecret" $it) "dnsNames" (list (include "placelog.serviceHost" $it))
    "usages" (list "digital signature" "key encipherment" "server auth") "issuerRef" $issuer)
}}
{{- if eq (last $it) "extender" }}
{{- $_ := set $certificates (print $name "-client") (dict "secretName" (print $name "-issued-client")
  "commonName" "kube-scheduler" "usages" (list "digital signature" "key encipherment" "client auth") "issuerRef" $issuer) }}
{{- end }}
{{- range $kind, $specs := dict "Certificate" $certificates "Issuer" (dict $root (dict "selfSigned" dict) $ca (dict "ca" (dict "secretName" $ca))) }}
{{- range $each, $spec := $specs }}
---
apiVersion: cert-manager.io/v1
kind: {{ $kind }}
metadata: {{ merge (dict "name" $each) $metadata | toJson }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT PORT). */}}
{{- define "placelog.httpsService" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "placelog.metadata" (initial .) | nindent 2 }}
spec:
  selector:
    {{- include "placelog.selector" (initial .) | nindent 4 }}
  ports:
    - {name: https, port: {{ last . }}, targetPort: https, appProtocol: https}
{{- end }}
