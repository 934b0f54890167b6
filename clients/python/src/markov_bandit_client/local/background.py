"""The thread that polls and uploads for one experiment, and what happens when the process ends."""

import threading
import time
from collections.abc import Callable
from multiprocessing.util import Finalize

from markov_bandit_client.errors import BanditError, Unavailable
from markov_bandit_client.local.uploads import Outbox, Uploader
from markov_bandit_client.transport import Link, log

_REASONS_LOGGED = 5
# How long closing waits for rewards whose assignments another process has yet to upload.
_LAST_PATIENCE = 2.0


class Background:
    def __init__(
        self,
        key: str,
        link: Link,
        outbox: Outbox,
        poll: Callable[[], None],
        uploader: Uploader,
        poll_seconds: float,
        upload_seconds: float,
    ) -> None:
        self.is_started = False
        self._key = key
        self._link = link
        self._outbox = outbox
        self._poll = poll
        self._uploader = uploader
        self._poll_seconds = poll_seconds
        self._upload_seconds = upload_seconds
        self._wake = threading.Event()
        self._starting = threading.Lock()
        self._closing_since: float | None = None
        self._at_exit: Finalize | None = None

    def start(self) -> None:
        with self._starting:
            if not self.is_started:
                name = f"markov-bandit {self._key}"
                threading.Thread(target=self._run, name=name, daemon=True).start()
                # Unlike `atexit`, this also runs when a multiprocessing worker ends, and never
                # in a forked child that only inherited it.
                self._at_exit = Finalize(None, self.close, exitpriority=0)
                self.is_started = True

    def flush(self) -> None:
        self._wake.set()
        if not self._outbox.wait_until_handled(time.monotonic(), self._link.deadline):
            raise Unavailable(f"{self._outbox.queued} items of {self._key} are still queued")

    def begin_closing(self) -> float:
        self._closing_since = self._closing_since or time.monotonic()
        self._wake.set()
        return self._closing_since

    def close(self) -> None:
        if self._outbox.wait_until_handled(self.begin_closing(), self._link.deadline):
            self._outbox.wait_until_empty(_LAST_PATIENCE)
        self._outbox.close()
        self._link.cut.set()
        self._wake.set()
        self._log_drops()
        if self._at_exit:
            self._at_exit.cancel()

    def _run(self) -> None:
        next_poll = 0.0
        while not self._link.cut.is_set():
            self._wake.clear()
            if time.monotonic() >= next_poll and self._closing_since is None:
                next_poll = time.monotonic() + self._poll_seconds
                self._try("refresh the allocation", self._poll)
            has_more = self._try("upload", self._uploader.send_batch)
            self._try("report drops", self._log_drops)
            if not has_more:
                until_poll = next_poll - time.monotonic() if self._closing_since is None else 1.0
                self._wake.wait(min(self._upload_seconds, until_poll))
        self._link.close()

    def _try(self, what: str, step: Callable[[], object]) -> object:
        try:
            return step()
        except Exception as error:  # No caller can catch it, and the thread has to go on.
            if not self._link.cut.is_set():
                is_bug = not isinstance(error, BanditError)
                log.warning("Cannot %s for %s: %s", what, self._key, error, exc_info=is_bug)
            return None

    def _log_drops(self) -> None:
        if drops := self._outbox.new_drops():
            reasons = "; ".join(f"{n} as {why}" for why, n in drops.most_common(_REASONS_LOGGED))
            log.warning("Dropped %d items of %s: %s", drops.total(), self._key, reasons)
