"""Offline tools that drive the policies the service runs: fit, replay and simulate."""
