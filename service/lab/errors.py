"""The one error that the lab raises."""


class BadInput(ValueError):
    """A file, option or server answer that cannot be used. The text names the place and cause."""
