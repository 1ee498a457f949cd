# Fill nodes before starting on empty ones, so that an autoscaler can remove the rest.
strategy: MostAllocated
scores:
  NodeResourcesFit: 5
  NodeResourcesBalancedAllocation: 0
defaultSpread: []
