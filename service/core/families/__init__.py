"""One-parameter reward families, each with its divergence."""
