{{/* These equal services/placelog/ops/rights.py, which `placelog doctor` checks. */}}
{{- define "placelog.rules.watching" }}
{{ .Files.Get "files/watching.yaml" | trim }}
{{- end }}

{{- define "placelog.rules.watcher" }}
{{- include "placelog.rules.watching" . }}
{{- if (include "placelog.needs" . | fromJson).nodeMetrics }}
- {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
{{- end }}
{{- end }}

{{- define "placelog.rules.extender" }}{{ include "placelog.rules.watcher" . }}{{ end }}

{{- define "placelog.rules.decider" }}{{ end }}

{{- define "placelog.rules.webhook" }}{{ end }}

{{- define "placelog.rules.stream" }}{{ end }}

{{- define "placelog.rules.binding" }}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- if .Values.features.preemption }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- end }}
{{- if .Values.features.volumes }}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- end }}
{{- if ne (toString .Values.features.devices) "false" }}{{/* unset under --reuse-values */}}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, patch, update, create, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [get]}
{{- end }}
{{- end }}

{{- define "placelog.rules.binder" }}
{{- include "placelog.rules.binding" . }}
{{- $needs := include "placelog.needs" . | fromJson }}
{{- if ne (toString .Values.features.groupStatus) "false" }}{{/* unset under --reuse-values */}}
- {apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io], resources: [podgroups], verbs: [get]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, patch]}
- {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
{{- end }}
{{- if $needs.wholeNodes }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
{{- end }}
{{- if $needs.addedVictims }}
- {apiGroups: [""], resources: [pods], verbs: [list]}
{{- end }}
{{- if .Values.features.resizePods }}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
{{- end }}
{{- if .Values.features.recreatePods }}
- {apiGroups: [""], resources: [pods], verbs: [create, delete]}
{{- end }}
{{- if .Values.features.gpus }}
- {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- end }}

{{- define "placelog.rules.scaler" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
{{- end }}

{{- define "placelog.rules.placeholders" }}
- {apiGroups: [""], resources: [pods], verbs: [list, create, delete]}
{{- if (.Values.config.scaleUp).provisioningRequests }}
- {apiGroups: [""], resources: [podtemplates], verbs: [list, create, delete]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, create, delete]}
{{- end }}
{{- end }}

{{- define "placelog.rules.sandboxes" }}
- {apiGroups: [""], resources: [pods, services], verbs: [get, list, watch, create, delete]}
{{- end }}

{{- define "placelog.rules.operator" }}
{{- if not .Values.operator.crdKubeconfigSecret }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [simulators.placelog.io, scenarios.placelog.io]
  verbs: [create, patch]
- {apiGroups: [placelog.io], resources: [simulators], verbs: [get, list, watch, patch]}
- {apiGroups: [placelog.io], resources: [scenarios], verbs: [list, watch]}
- {apiGroups: [placelog.io], resources: [simulators/status, scenarios/status], verbs: [patch]}
{{- end }}
{{- if .Values.operator.everyNamespace }}{{ include "placelog.rules.sandboxes" . }}{{ end }}
{{- end }}

{{- define "placelog.rules.api" }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- {apiGroups: [""], resources: [namespaces], verbs: [list]}
{{- end }}

{{- define "placelog.rules.run" }}
{{- include "placelog.rules.watcher" . }}
{{- if ne .Values.size "shadow" }}{{ include "placelog.rules.binder" . }}{{ end }}
{{- if include "placelog.checksTokens" (list . "run") }}{{ include "placelog.rules.api" . }}{{ end }}
{{- if (.Values.scaler).enabled }}{{ include "placelog.rules.scaler" . }}{{ end }}
{{- end }}

{{/* Not the built-in system:kube-scheduler role, which could also take the default scheduler's Lease. */}}
{{- define "placelog.rules.handover" }}
{{- include "placelog.rules.watching" . }}
{{- include "placelog.rules.binding" . }}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
{{- if .Values.features.volumes }}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [update]}
{{- end }}
{{- if ne (toString .Values.features.devices) "false" }}{{/* unset under --reuse-values */}}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update]}
{{- end }}
{{- end }}

{{/* Takes (list (list $ COMPONENT) PURPOSE NAMESPACE RULES), and grants the component those rules there. */}}
{{- define "placelog.roleIn" }}
{{- $it := first . }}
{{- $name := include "placelog.clusterNameOf" (list (first $it) (index . 1)) }}
{{- $metadata := merge (dict "name" $name "namespace" (index . 2)) (include "placelog.metadata" $it | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  {{- last . | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "placelog.accountOf" $it | quote }}, namespace: {{ (first $it).Release.Namespace | quote }}}
{{- end }}

{{/* Takes (list $ COMPONENT), and gives its ServiceAccount with its roles. */}}
{{- define "placelog.account" }}
{{- $ := first . }}
{{- $component := last . }}
{{- $name := include "placelog.nameOf" . }}
{{- $account := include "placelog.accountOf" . }}
{{- if ne (toString ($.Values.serviceAccount).create) "false" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "placelog.selector" . | nindent 4 }}
  {{- with ($.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- $rules := include (print "placelog.rules." $component) $ }}
{{- if $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "placelog.clusterNameOf" . }}
  labels:
    {{- include "placelog.selector" . | nindent 4 }}
rules:
  {{- trim $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "placelog.clusterNameOf" . }}
  labels:
    {{- include "placelog.selector" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "placelog.clusterNameOf" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if and (ne $.Values.size "shadow") (not (has $component (list "api" "webhook" "extender" "operator" "stream"))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "placelog.metadata" . | nindent 2 }}
rules:
  {{- if eq $component "handover" }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  {{- else }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  {{- end }}
  {{- if and $.Values.features.recreatePods (include "placelog.binds" .) }}
  - {apiGroups: [""], resources: [secrets], verbs: [list, create, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "placelog.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
