# Put each pod on a random node, and give containers that have no CPU limit one.
schedulerName: my-scheduler
strategy: Random
defaultLimits:
  cpu: 1000m
