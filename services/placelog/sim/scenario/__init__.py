"""Scenarios: timed changes to a made-up cluster, and what is expected of the scheduler."""
