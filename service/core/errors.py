"""The one error that the core raises."""


class InvalidModel(ValueError):
    """A model, policy or parameter that the mathematics cannot use. The text names the cause."""
