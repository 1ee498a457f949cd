# No pod goes to a node above 80% CPU. When that leaves pods waiting, `placelog scaler` has the autoscaler add nodes.
apiVersion: placelog.io/v1
kind: PlacelogConfig
load:
  metrics:
    cpu: {spread: true, ceiling: 80}
scaleUp:
  maxNodes: 5
  nodeGroups:
    # A new node is taken to be like one of the members.
    - name: general
      labels: {pool: general}
      maxSize: 20
    # A group that may be empty needs a template.
    - name: gpu
      labels: {pool: gpu}
      maxSize: 4
      template:
        allocatable: {cpu: 16, memory: 60Gi, nvidia.com/gpu: 4}
        labels: {kubernetes.io/os: linux}
        taints:
          - {key: nvidia.com/gpu, effect: NoSchedule}
