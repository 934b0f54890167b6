"""Logs as one JSON object a line, on stderr."""

import logging
import os
from contextlib import suppress

import orjson
import structlog


class _Stderr:
    def write(self, line: bytes) -> None:
        with suppress(OSError):  # A full disk must not fail a request for want of a log line.
            os.write(2, line + b"\n")

    info = warning = error = write


def configure_logs(level: str) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer(orjson.dumps)],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared
        )
    )
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
