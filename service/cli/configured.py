"""The settings and the database that the environment names."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from service.api.config import Config
from service.experiments.schemas.faults import cause_of
from service.lab.errors import BadInput
from service.store.backends.database import Database
from service.store.connecting import open_database
from service.store.errors import StoreError


@contextmanager
def configured() -> Iterator[tuple[Config, Database]]:
    try:
        config = Config()
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"BANDIT_{str(first['loc'][0]).upper()}: {cause_of(first)}") from None
    try:
        with open_database(config.database_url) as database:
            yield config, database
    except StoreError as error:
        raise BadInput(str(error)) from None
