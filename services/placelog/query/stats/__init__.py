"""Waits, use and preemptions over time."""
