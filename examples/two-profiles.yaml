# Services spread out under the name placelog. Training jobs pack onto GPU nodes under the name placelog-gpu.
maxEvictionsPerMinute: 60
profiles:
  - schedulerName: placelog
  - schedulerName: placelog-gpu
    strategy: MostAllocated
    resources: {nvidia.com/gpu: 10, cpu: 1, memory: 1}
    nodeSelector: {pool: gpu}
    namespaces: [training]
    preemption: false
