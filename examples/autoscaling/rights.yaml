# What `placelog scaler` needs in the cluster, when it runs as placelog-scaler in the namespace placelog.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: placelog-placeholder}
value: -10 # the lowest for which Cluster Autoscaler adds a node
preemptionPolicy: Never
description: Pods that only ask the autoscaler for a node.
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: placelog-scaler, namespace: placelog}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: placelog-scaler, namespace: placelog}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # Only for provisioningRequests: true
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, create, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: placelog-scaler, namespace: placelog}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: placelog-scaler}
subjects:
  - {kind: ServiceAccount, name: placelog-scaler, namespace: placelog}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: placelog-scaler}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: placelog-scaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placelog-scaler}
subjects:
  - {kind: ServiceAccount, name: placelog-scaler, namespace: placelog}
