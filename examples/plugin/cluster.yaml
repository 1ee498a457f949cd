apiVersion: v1
kind: Node
metadata: {name: search-spot, labels: {team: search, capacity-type: spot}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: shared-spot, labels: {capacity-type: spot}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: shared-steady, labels: {capacity-type: on-demand}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Pod
metadata: {name: report, namespace: shop, labels: {team: shop}}
spec:
  priority: 0
  containers: [{name: main, image: nginx, resources: {requests: {cpu: 500m}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: checkout, namespace: shop, labels: {team: shop}}
spec:
  priority: 2000
  containers: [{name: main, image: nginx, resources: {requests: {cpu: 500m}}}]
