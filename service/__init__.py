"""The markov-bandit service. Internal: the public Python API is `markov_bandit`."""
