"""What changed in nodes, budgets and the config, and which change made a pod wait."""
