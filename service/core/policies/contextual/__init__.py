"""The `contextual` policy: a model of each arm's reward given the context, and its training."""
