"""Benchmarks of the contextual policy and of `evaluate`. Each module runs on its own."""
