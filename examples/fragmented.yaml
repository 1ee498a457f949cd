# On three nodes of 4 CPU, 6 CPU are free, and the pod that needs 3.5 fits nowhere:
#   placelog whatif make-room report --from examples/fragmented.yaml --nodes 3x4cpu,16Gi
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: nginx, resources: {requests: {cpu: "1", memory: 1Gi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: web}}
---
apiVersion: v1
kind: Pod
metadata: {name: report}
spec:
  containers: [{name: report, image: busybox, resources: {requests: {cpu: 3500m, memory: 4Gi}}}]
