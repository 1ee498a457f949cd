"""The built-in plugins, under kube-scheduler's names. Each returns a whole column."""
