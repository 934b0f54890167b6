"""The Python client as the commands use it: patient, and failing with `BadInput`."""

from collections.abc import Iterator
from contextlib import contextmanager

from markov_bandit_client import BanditError, Client, Experiment, Forbidden, Unauthorized

from service.lab.errors import BadInput


@contextmanager
def connect(url: str, key: str | None = None, *, use_proxy: bool = True) -> Iterator[Client]:
    """Waits out an outage, unless the server has never answered: then the URL is likely wrong."""
    try:
        client = Client(
            url, key=key, timeout=120, deadline=180, fail_fast=True, use_proxy=use_proxy
        )
    except ValueError as error:
        raise BadInput(str(error)) from None
    with client:
        try:
            yield client
        except BanditError as error:
            raise BadInput(explained(error)) from None


def experiment_on(client: Client, key: str) -> Experiment:
    try:
        return client.experiment(key)
    except ValueError as error:
        raise BadInput(str(error)) from None


def explained(error: BanditError) -> str:
    """The failure on one line."""
    cause = str(error).splitlines()[0].rstrip(".")
    needs_key = isinstance(error, Unauthorized | Forbidden)
    return cause + "; give an admin key with --key or BANDIT_KEY" * needs_key
