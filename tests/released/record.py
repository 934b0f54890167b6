"""Writes `recorded/`. It is right only with that schema's release checked out around this folder:

PYTHONPATH=clients/python/src python -m tests.released.record 0002
"""

import gzip
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.released import runs, surface
from tests.released.compare import RECORDED
from tests.released.databases import STORIES
from tests.support.postgres import Postgres
from tests.support.servers import Server


def save(name, content):
    if not isinstance(content, bytes):
        content = f"{json.dumps(content, indent=1)}\n".encode()
    (RECORDED / name).write_bytes(
        gzip.compress(content, mtime=0) if name.endswith(".gz") else content
    )


def record_database(schema, kind, url, save_database):
    stories = STORIES[schema]
    with Server(url) as server:
        for key in stories.KEYS:
            stories.story(server.http, key).write()
        server.stop()
        save_database()
        server.start()
        answers = {key: stories.story(server.http, key).go_on() for key in stories.KEYS}
        save(f"{schema}/{kind}-answers.json.gz", answers)
        save("routes.json.gz", surface.routes(server.http.get("/openapi.json").json()))


def save_sqlite(schema, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")
    save(f"{schema}/sqlite.db.gz", path.read_bytes())


def save_postgresql(schema, postgres, url):
    options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000"]
    dump = subprocess.check_output([postgres.tool("pg_dump"), *options, url])
    # Without comments and psql's own commands, any driver can run it.
    save(f"{schema}/postgresql.sql.gz", re.sub(rb"(?m)^(--|\\).*\n", b"", dump))


def main(schema):
    (RECORDED / schema).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bandit.db")
        record_database(schema, "sqlite", f"sqlite:///{path}", lambda: save_sqlite(schema, path))
    with Postgres() as postgres:
        url = postgres.new_database()
        record_database(schema, "postgresql", url, lambda: save_postgresql(schema, postgres, url))
    save("commands.json", surface.commands())
    save("python.json", surface.python_names())
    save("decisions.json.gz", {run: runs.decisions(run) for run in runs.RUNS})


if __name__ == "__main__":
    main(sys.argv[1])
