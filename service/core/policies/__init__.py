"""Rules for choosing arms, one to a file."""
