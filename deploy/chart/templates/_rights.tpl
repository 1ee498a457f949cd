{{/* These equal services/placelog/ops/rights.py, which `placelog doctor` checks. */}}
{{- define "placelog.rules.watcher" }}
- apiGroups: [""]
  resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
{{- end }}

{{- define "placelog.rules.decider" }}{{ end }}

{{- define "placelog.rules.binder" }}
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
{{- end }}

{{/* Not the built-in system:kube-scheduler role, which could also take the default scheduler's Lease. */}}
{{- define "placelog.rules.handover" }}
{{- include "placelog.rules.watcher" . }}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [list, watch]}
{{- include "placelog.rules.binder" . }}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
{{- if .Values.features.volumes }}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [update]}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT), and gives its ServiceAccount with its roles. */}}
{{- define "placelog.account" }}
{{- $ := first . }}
{{- $component := last . }}
{{- $name := include "placelog.nameOf" . }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "placelog.metadata" . | nindent 2 }}
automountServiceAccountToken: false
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
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if and (ne $.Values.size "shadow") (ne $component "api") }}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "placelog.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
