"""Logs as one JSON object a line, on stderr."""

import logging
import os
import traceback
from contextlib import suppress

import orjson
import structlog

_MOST_CAUSES = 10


class _Stderr:
    def write(self, line: bytes) -> None:
        with suppress(OSError):  # A full disk must not fail a request for want of a log line.
            os.write(2, line + b"\n")

    info = warning = error = write


def _without_messages(exc_info: structlog.typing.ExcInfo) -> str:
    """A traceback and its causes. An exception's message may quote a context, so it is left out."""
    parts: list[str] = []
    error: BaseException | None = exc_info[1]
    while error is not None and len(parts) < _MOST_CAUSES:
        frames = "".join(traceback.format_tb(error.__traceback__))
        kind = f"{type(error).__module__}.{type(error).__qualname__}"
        parts.append(frames + (f"{kind}: {error}" if isinstance(error, OSError) else kind))
        error = error.__cause__ or error.__context__
    return "\nwas caused by\n".join(parts)


def configure_logs(level: str) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.ExceptionRenderer(_without_messages),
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
    logging.captureWarnings(True)
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
