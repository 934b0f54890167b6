"""A real nginx that strips a prefix, configured as docs/deployment.md shows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from tests.support.proxies import documented_nginx, find_program


@contextmanager
def under_prefix(upstream: str, prefix: str) -> Iterator[str]:
    """Gives the URL, prefix included, at which the proxy serves `upstream`."""
    if find_program("nginx") is None and not os.environ.get("CI"):
        pytest.skip("nginx is not installed")
    addresses = {"/bandit/": f"{prefix}/", "http://127.0.0.1:8000": upstream}
    with documented_nginx("deployment.md", addresses) as url:
        yield url + prefix
