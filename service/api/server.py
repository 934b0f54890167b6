"""Running an application as a process."""

import ctypes
import gc
import os
import platform
import socket
import sys
from contextlib import suppress
from threading import Timer
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from service.api.protocol import Protocol

_DRAINING_SECONDS = 20
_STOPPING_SECONDS = 25  # Kubernetes kills after 30.
_OPEN_FILES = 65_536
_M_ARENA_MAX = -8  # From glibc's malloc.h.


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # A thread that waits for a stalled database cannot be interrupted. Leaving without it is
        # safe, since its transaction was never acknowledged.
        last_resort = Timer(_STOPPING_SECONDS, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()
        super().handle_exit(sig, frame)


def _allow_more_connections() -> None:
    """The usual soft limit of 1,024 open files would let a few idle clients lock out the rest."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS may allow less than its hard limit says.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


def listen(host: str, port: int) -> socket.socket:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    return socket.create_server((host, address[1]), family=family, backlog=2048)


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket, root_path: str = "") -> None:
    """Serves until SIGTERM or SIGINT, and then finishes the requests in hand."""
    config = uvicorn.Config(
        app,
        root_path=root_path,
        http=Protocol,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,  # Longer than a proxy's usual 60 s, so the proxy hangs up first.
        timeout_graceful_shutdown=_DRAINING_SECONDS,
    )
    config.load()
    _allow_more_connections()
    # A thread back from the database waits this long for the GIL, at every statement.
    sys.setswitchinterval(0.001)
    if platform.libc_ver()[0] == "glibc":
        # Each thread would get a heap of its own, and keep the memory of its largest request.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    gc.freeze()  # Full collections need not walk the imported libraries.
    gc.set_threshold(20_000)
    _Server(config).run([listener])
