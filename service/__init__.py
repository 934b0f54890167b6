"""The markov-bandit service. Internal: the public Python API is `markov_bandit`."""

from importlib.metadata import version

VERSION = version("markov-bandit")
