"""The `markov-bandit` command."""
