"""Uvicorn's HTTP/1.1, with what it lacks: limits on headers, and ignoring an offer to upgrade."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.api.problems import problem_response
from service.experiments.refusals import Cause, Refusal

MAX_HEADER_BYTES = 64 << 10
HEADER_SECONDS = 10


class Protocol(HttpToolsProtocol):
    _deadline: asyncio.TimerHandle | None = None
    _in_headers = False
    _unparsed = 0  # Bytes since the parser last gave us finished headers or a piece of a body.
    _refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._unset_keepalive_if_required()
        self._unparsed += len(data)
        try:
            self._feed(data)
        except httptools.HttpParserError as error:
            cause = error.__context__  # What a callback raised.
            self._refuse(cause if isinstance(cause, Refusal) else _malformed())
        else:
            if self._unparsed > MAX_HEADER_BYTES:
                self._refuse(_too_large())
        if self._refused or self.cycle is None or self.cycle.response_complete:
            self._start_deadline()

    def on_message_begin(self) -> None:
        self._in_headers = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._unparsed > MAX_HEADER_BYTES and len(self._head()) > MAX_HEADER_BYTES:
            raise _too_large()
        self._in_headers, self._unparsed = False, 0
        if self.parser.get_method() == b"CONNECT":
            raise _malformed()
        if not self.parser.should_upgrade():
            self._cancel_deadline()
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self.scope["body_has_arrived"] = True  # type: ignore[typeddict-unknown-key]
            super().on_message_complete()

    def _feed(self, data: bytes) -> None:
        """`curl --http2` and Java send `Upgrade: h2c`, which RFC 9110 lets a server ignore.

        The parser stops at that header's request, before its body. So a new parser is given the
        same request without the header.
        """
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def _head(self) -> bytes:
        """The request line and the headers, but for `Upgrade`."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([b"%s %s HTTP/%s" % (method, self.url, version), *headers, b"\r\n"])

    def _start_deadline(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(HEADER_SECONDS, self._time_out)

    def _cancel_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None

    def _time_out(self) -> None:
        if self._in_headers and not self._refused:
            detail = f"The headers took over {HEADER_SECONDS} s. Send the request again."
            self._refuse(Refusal(Cause.REQUEST_TIMEOUT, detail))
        self.transport.close()

    def _refuse(self, refusal: Refusal) -> None:
        """Closing with data unread would lose the answer, so the client or the deadline does."""
        self._refused = True
        if self.cycle is not None and not self.cycle.response_complete:
            return self.transport.close()  # An answer now would be taken for that request's.
        response = problem_response(refusal, {"Connection": "close"})
        headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
        self.transport.write(STATUS_LINE[response.status_code] + headers + b"\r\n" + response.body)
        return self.transport.write_eof()


def _too_large() -> Refusal:
    return Refusal(Cause.HEADERS_TOO_LARGE, "The URL and the headers may take 64 KiB together.")


def _malformed() -> Refusal:
    return Refusal(Cause.MALFORMED, "This server speaks HTTP/1.1, without TLS.")
