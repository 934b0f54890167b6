"""What users may send: definitions and requests, with their limits."""
