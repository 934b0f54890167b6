"""One process's queue and background thread for one experiment."""

import atexit
import itertools
import os
import secrets
import threading
import time
from collections.abc import Callable
from random import Random

from markov_bandit_client.errors import BanditError, Unavailable
from markov_bandit_client.local.link import Link
from markov_bandit_client.local.outbox import Outbox
from markov_bandit_client.local.settings import Local
from markov_bandit_client.local.subjects import Subjects
from markov_bandit_client.local.uploader import Uploader
from markov_bandit_client.management import path_of
from markov_bandit_client.transport import log

_REASONS_LOGGED = 5
# How long closing waits for rewards whose assignments another process has yet to upload.
_LAST_PATIENCE = 2.0


class Worker:
    def __init__(self, key: str, settings: Local, link: Link, poll: Callable[[Link], None]) -> None:
        self.outbox = Outbox(settings.queue)
        self.subjects = Subjects(settings.subjects)
        self.random = Random().random
        self.id_prefix = f"{secrets.token_hex(8)}-"
        self.numbers = itertools.count()
        self.is_started = False
        self._key = key
        self._settings = settings
        self._link = link
        self._poll = poll
        self._uploader = Uploader(path_of(key), link, self.outbox, self.id_prefix)
        self._wake = threading.Event()
        self._starting = threading.Lock()
        self._closing_since: float | None = None

    def start(self) -> None:
        with self._starting:
            if not self.is_started:
                name = f"markov-bandit {self._key}"
                threading.Thread(target=self._run, name=name, daemon=True).start()
                atexit.register(self._close_at_exit, os.getpid())
                self.is_started = True

    def flush(self) -> None:
        self._wake.set()
        if not self.outbox.wait_until_handled(time.monotonic(), self._link.deadline):
            raise Unavailable(f"{self.outbox.queued} items of {self._key} are still queued")

    def begin_closing(self) -> float:
        self._closing_since = self._closing_since or time.monotonic()
        self._wake.set()
        return self._closing_since

    def close(self) -> None:
        if self.outbox.wait_until_handled(self.begin_closing(), self._link.deadline):
            self.outbox.wait_until_empty(_LAST_PATIENCE)
        self.outbox.close()
        self._link.cut.set()
        self._wake.set()
        self._log_drops()
        atexit.unregister(self._close_at_exit)

    def _close_at_exit(self, process: int) -> None:
        if process == os.getpid():  # A forked child inherits its parent's exit handlers.
            self.close()

    def _run(self) -> None:
        next_poll = 0.0
        while not self._link.cut.is_set():
            self._wake.clear()
            if time.monotonic() >= next_poll and self._closing_since is None:
                next_poll = time.monotonic() + self._settings.poll
                self._try("refresh the allocation", lambda: self._poll(self._link))
            has_more = self._try("upload", self._uploader.send_batch)
            self._log_drops()
            if not has_more:
                until_poll = next_poll - time.monotonic() if self._closing_since is None else 1.0
                self._wake.wait(min(self._settings.upload, until_poll))
        self._link.close()

    def _try(self, what: str, step: Callable[[], object]) -> object:
        try:
            return step()
        except Exception as error:  # Nobody is there to catch it, and the thread has to go on.
            if not self._link.cut.is_set():
                is_bug = not isinstance(error, BanditError)
                log.warning("Cannot %s for %s: %s", what, self._key, error, exc_info=is_bug)
            return None

    def _log_drops(self) -> None:
        if drops := self.outbox.new_drops():
            reasons = "; ".join(f"{n} as {why}" for why, n in drops.most_common(_REASONS_LOGGED))
            log.warning("Dropped %d items of %s: %s", drops.total(), self._key, reasons)
