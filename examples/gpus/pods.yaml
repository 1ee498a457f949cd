# Six pods on four GPUs:
#   placelog simulate examples/gpus/pods.yaml --config examples/gpus/config.yaml \
#     --nodes 2x32cpu,128Gi,2gpu,label:nvidia.com/gpu.product=Tesla-T4
apiVersion: apps/v1
kind: Deployment
metadata: {name: embedder}
spec:
  replicas: 3
  selector: {matchLabels: {app: embedder}}
  template:
    metadata:
      labels: {app: embedder}
      annotations:
        placelog.io/gpu-milli: "330" # of the GPU's memory and cores
        nvidia.com/use-gputype: T4,A10
    spec:
      schedulerName: placelog
      containers:
        - name: main
          image: example/embedder:1
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook}
spec:
  schedulerName: placelog
  containers:
    - name: main
      image: example/notebook:1
      resources:
        limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 8000, nvidia.com/gpucores: 30} # as HAMi's users write it
---
apiVersion: v1
kind: Pod
metadata: {name: speech}
spec:
  schedulerName: placelog
  containers:
    - name: main
      image: example/speech:1
      resources:
        limits: {nvidia.com/gpu: 1, nvidia.com/gpumem-percentage: 50, nvidia.com/gpucores: 50}
---
apiVersion: v1
kind: Pod
metadata: {name: trainer}
spec:
  schedulerName: placelog
  containers:
    - name: main
      image: example/trainer:1
      resources:
        limits: {nvidia.com/gpu: 2} # two whole GPUs
