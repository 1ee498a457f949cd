"""How the controllers replace a changed workload's pods, for what-if, simulate and scenarios alike."""
