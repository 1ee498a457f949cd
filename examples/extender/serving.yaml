# placelog is the extender, and packs pods onto the nodes of one pool:
#   placelog extender --config examples/extender/serving.yaml
#   kube-scheduler --config examples/extender/kube-scheduler.yaml
strategy: MostAllocated
nodeSelector:
  pool: batch
