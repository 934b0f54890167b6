"""The one error that the lab raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class BadInput(ValueError):
    """A file, option or server answer that cannot be used. The text names the place and cause."""


@contextmanager
def blaming(place: str | None) -> Iterator[None]:
    """Puts the place in front of the text of any BadInput raised within."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}" if place else str(error)) from None
