# A shop on two zones gets an urgent job, then loses a node. Run: placelog scenario run examples/scenario.yaml
apiVersion: placelog.io/v1alpha1
kind: Scenario
metadata:
  name: lose-a-node
spec:
  operations:
  - step: 0
    createOperation:
      object:
        apiVersion: v1
        kind: Node
        metadata: {name: a1, labels: {topology.kubernetes.io/zone: a}}
        status: {allocatable: {cpu: "4", memory: 16Gi}}
  - step: 0
    createOperation:
      object:
        apiVersion: v1
        kind: Node
        metadata: {name: b1, labels: {topology.kubernetes.io/zone: b}}
        status: {allocatable: {cpu: "4", memory: 16Gi}}
  - step: 0
    createOperation:
      object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
  - step: 1
    createOperation:
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 4
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              containers:
              - {name: web, image: nginx, resources: {requests: {cpu: "1", memory: 1Gi}}}
  - step: 2
    createOperation:
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: report}
        spec:
          priorityClassName: urgent
          nodeSelector: {topology.kubernetes.io/zone: a}
          containers:
          - {name: report, image: report, resources: {requests: {cpu: "3"}}}
  - id: b1-goes-silent
    step: 60
    patchOperation:
      typeMeta: {apiVersion: v1, kind: Node}
      objectMeta: {name: b1}
      patch: '{"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}, {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}'
  - step: 600
    doneOperation: {}
  expectations:
  - {id: web-uses-both-zones, step: 1, workload: Deployment/web, distinct: {topology.kubernetes.io/zone: 2}}
  - {id: report-is-in-zone-a, step: 2, pod: report, nodeLabels: {topology.kubernetes.io/zone: a}}
  - {id: one-victim, step: 2, workload: Deployment/web, state: Preempted, count: 1}
  # Pods tolerate an unreachable node for 300 seconds.
  - {id: web-holds-on, step: 359, workload: Deployment/web, count: 4}
  - {id: web-lacks-room, workload: Deployment/web, state: Pending, reason: Insufficient cpu, count: 3}
