"""Decisions that clients make, from an allocation that the server publishes."""
