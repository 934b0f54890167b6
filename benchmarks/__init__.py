"""Scripts that make every figure in the docs."""
