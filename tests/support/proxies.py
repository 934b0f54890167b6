"""Real proxies on loopback: PgBouncer and HAProxy before PostgreSQL, nginx before replicas."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.support.postgres import USER
from tests.support.servers import free_port, wait_until

_ROOT = Path(__file__).parents[2]
_NGINX_CONF = _ROOT / "deploy/nginx.conf"


def find_program(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


@contextmanager
def pgbouncer(postgres_port: int, server_connections: int = 2) -> Iterator[int]:
    """Its port. It is in transaction mode, and hands out its few connections in turn."""
    port = free_port()
    settings = f"""
[databases]
* = host=127.0.0.1 port={postgres_port} user=bandit
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {server_connections}
server_round_robin = 1
"""
    with _running("pgbouncer", ["settings"], settings, port):
        yield port


@contextmanager
def haproxy(primary_port: int, standby_port: int) -> Iterator[tuple[int, int]]:
    """Its port, and that for `switch_to_standby`. Connections stay where they were made."""
    port, admin = free_port(), free_port()
    settings = f"""
global
    maxconn 100
    stats socket ipv4@127.0.0.1:{admin} level admin
listen postgres
    bind 127.0.0.1:{port}
    timeout connect 2s
    timeout client 10m
    timeout server 10m
    server primary 127.0.0.1:{primary_port}
    server standby 127.0.0.1:{standby_port} backup
"""
    with _running("haproxy", ["-db", "-f", "settings"], settings, port):
        yield port, admin


def switch_to_standby(admin_port: int) -> None:
    with socket.create_connection(("127.0.0.1", admin_port)) as admin:
        admin.sendall(b"set server postgres/primary state drain\n")
        admin.recv(100)


@contextmanager
def nginx(replica_ports: Sequence[int]) -> Iterator[str]:
    """The URL of Compose's proxy, with these replicas in place of those in Docker's DNS."""
    port = free_port()
    site = re.sub(r"\n +resolver .*", "", _NGINX_CONF.read_text())
    site = re.sub(
        r"server bandit:8000 resolve(.*)",
        lambda line: " ".join(f"server 127.0.0.1:{each}{line[1]}" for each in replica_ports),
        site.replace("listen 8080", f"listen 127.0.0.1:{port}"),
    )
    with _nginx(site, port) as url:
        yield url


@contextmanager
def documented_nginx(page: str, addresses: Mapping[str, str]) -> Iterator[str]:
    """The URL of a proxy that is set up as that page of the docs shows, with these replacements."""
    (locations,) = re.findall(r"```nginx\n(.*?)```", (_ROOT / "docs" / page).read_text(), re.S)
    for shown, real in addresses.items():
        locations = locations.replace(shown, real)
    port = free_port()
    with _nginx(f"server {{ listen 127.0.0.1:{port}; access_log off;\n{locations} }}", port) as url:
        yield url


@contextmanager
def _nginx(site: str, port: int) -> Iterator[str]:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    settings = f"daemon off; pid pid; error_log stderr; events {{}} http {{ {folders}\n{site} }}"
    with _running("nginx", ["-e", "stderr", "-p", ".", "-c", "settings"], settings, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _running(name: str, arguments: list[str], settings: str, port: int) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        Path(folder, "settings").write_text(settings)
        if USER:
            shutil.chown(folder, USER)
        command = [find_program(name) or name, *arguments]
        with subprocess.Popen(command, cwd=folder, user=USER, stdout=log, stderr=log) as process:

            def is_listening() -> bool:
                if process.poll() is not None:
                    raise RuntimeError(f"{name} exited:\n{Path(log.name).read_text()}")
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port)) == 0

            try:
                wait_until(is_listening)
                yield
            finally:
                process.terminate()
