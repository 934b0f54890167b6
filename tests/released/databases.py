"""The databases that each release wrote."""

import gzip

import psycopg

from tests.released import stories_0001, stories_0002
from tests.released.compare import RECORDED

STORIES = {"0001": stories_0001, "0002": stories_0002}


def restore_sqlite(schema, folder):
    path = folder / "bandit.db"
    path.write_bytes(gzip.decompress((RECORDED / schema / "sqlite.db.gz").read_bytes()))
    return f"sqlite:///{path}"


def restore_postgresql(schema, postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress((RECORDED / schema / "postgresql.sql.gz").read_bytes()))
    return url
