"""The writes to an experiment, each applied in memory within a transaction."""
