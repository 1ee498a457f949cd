"""Moving pods: drains, scale-down, and plans of moves."""
