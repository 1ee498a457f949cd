"""A Kubernetes scheduler that can prove why."""
