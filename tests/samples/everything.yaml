apiVersion: v1
kind: List
items:
  - kind: Node
    metadata: {name: plain, labels: {kubernetes.io/hostname: plain}}
    status: {capacity: {cpu: 4, memory: 8Gi}}
  - kind: Node
    metadata: {name: cordoned, labels: {kubernetes.io/hostname: cordoned}}
    spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}
    status: {allocatable: {cpu: 4, memory: 8Gi, pods: 10}}
  - kind: Node
    metadata: {name: reserved, labels: {kubernetes.io/hostname: reserved}}
    spec: {taints: [{key: team, value: ml, effect: NoSchedule}]}
    status: {allocatable: {cpu: 4, memory: 8Gi, pods: 10}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: usual}
value: 10
globalDefault: true
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {kubernetes.io/hostname: plain}, tolerations: [{key: vm, operator: Exists}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disks, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: disks.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: share}
spec: {capacity: {storage: 5Gi}, accessModes: [ReadWriteMany], nfs: {server: nfs.invalid, path: /}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared}
spec: {storageClassName: "", accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-abc-x1
  uid: pod-1
  creationTimestamp: "2024-05-01T00:00:00Z"
  labels: {app: web, pod-template-hash: abc}
  ownerReferences: [{kind: ReplicaSet, name: web-abc, uid: set-1, controller: true}]
spec:
  nodeName: plain
  priority: 0
  containers: [{name: web, image: web}]
status: {phase: Running}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      runtimeClassName: sandbox
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 5
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {}
                matchLabelKeys: [pod-template-hash, absent]
                mismatchLabelKeys: [app]
      containers:
        - {name: web, image: web, resources: {limits: {cpu: 2, memory: 1Gi}, requests: {cpu: 500m}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 70%, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  ordinals: {start: 5}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: db}]
      volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: sum}
spec:
  parallelism: 5
  completions: 3
  completionMode: Indexed
  template:
    spec:
      containers: [{name: sum, image: sum}]
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
status: {succeeded: 1, conditions: [{type: Suspended, status: "False"}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      containers: [{name: agent, image: agent, ports: [{containerPort: 9100}]}]
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: function}
