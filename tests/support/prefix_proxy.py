"""A real nginx that strips a prefix, configured as docs/deployment.md shows."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.servers import free_port, wait_until

_CONFIG = """
daemon off; master_process off; pid pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 404; }}
        location {prefix}/ {{
            proxy_pass {upstream}/;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


@contextmanager
def under_prefix(upstream: str, prefix: str) -> Iterator[str]:
    """Gives the URL, prefix included, at which the proxy serves `upstream`."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if nginx is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    assert nginx is not None
    port = free_port()

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "nginx.conf")
        config.write_text(_CONFIG.format(port=port, prefix=prefix, upstream=upstream))
        with subprocess.Popen([nginx, "-p", folder, "-c", config, "-e", "stderr"]) as process:
            try:
                wait_until(is_listening)
                yield f"http://127.0.0.1:{port}{prefix}"
            finally:
                process.terminate()
