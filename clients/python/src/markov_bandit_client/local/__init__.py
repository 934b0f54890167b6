"""Deciding in this process, from an allocation that the service publishes."""
