"""From the URLs that hosting providers hand out to one that the driver takes."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

from sqlalchemy import URL, make_url

# Notice a dead peer in seconds. The URL's own parameters take precedence.
_DEFAULTS = {
    "application_name": "markov-bandit",
    "client_encoding": "utf8",
    "connect_timeout": "2",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "tcp_user_timeout": "10000",
}

# Meant for the pools of other drivers (Prisma, asyncpg, node-postgres), or a host's own labels.
_IGNORED = (
    "connection_limit",
    "pool_mode",
    "pool_timeout",
    "prepared_statement_cache_size",
    "socket_timeout",
    "statement_cache_size",
    "supa",
    "uselibpqcompat",
    "workaround",
)

# Other drivers' words for libpq's `sslmode`.
_SSL_MODES = {"true": "require", "1": "require", "no-verify": "require"}
_SSL_MODES |= {"false": "disable", "0": "disable"}

_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)([^/?@]*,[^/?@]*)([^@]*)")
_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::(\d*))?")


def read_url(text: str) -> URL:
    """`make_url`, which also takes libpq's `HOST:PORT,HOST:PORT`."""
    several = _SEVERAL_HOSTS.fullmatch(text)
    if several is None:
        return make_url(text)
    hosts, ports = [], []
    for address in several[2].split(","):
        if (parts := _HOST.fullmatch(address)) is None:
            raise ValueError("not a host and a port")
        hosts.append(unquote(parts[1] or parts[2] or ""))
        ports.append(parts[3] or "5432")
    listed = {"host": ",".join(hosts), "port": ",".join(ports)}
    return make_url(several[1] + several[3]).update_query_dict(listed)


@dataclass(frozen=True)
class Address:
    url: URL
    pooled: bool
    schema: str | None

    @classmethod
    def of(cls, url: URL) -> Self:
        query = dict(url.difference_update_query(_IGNORED).query)
        pooled = query.pop("pgbouncer", "false") != "false"
        schema = query.pop("schema", None)
        ssl = query.pop("ssl", None)
        if mode := query.get("sslmode", ssl):
            query["sslmode"] = _SSL_MODES.get(str(mode), mode)
        hosts = query.get("host", "")
        if isinstance(hosts, tuple) or "," in hosts:
            query.setdefault("target_session_attrs", "read-write")
        url = url.set(drivername="postgresql+psycopg", query=_DEFAULTS | query)
        return cls(url, pooled, str(schema) if schema else None)
