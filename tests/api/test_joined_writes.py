"""Writes that are held back still arrive whole and in order, on a real connection."""

import socket

import pytest

from tests.support.servers import Server


@pytest.fixture(scope="module")
def address():
    with Server("sqlite:///bandit.db") as server:
        yield "127.0.0.1", server.port


def test_a_lone_write_is_sent_without_waiting_for_another(address):
    with socket.create_connection(address, timeout=10) as client:
        client.sendall(
            b"POST /v1/experiments HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
        )
        assert client.recv(1000) == b"HTTP/1.1 100 Continue\r\n\r\n"


def test_a_write_just_before_closing_is_sent(address):
    with socket.create_connection(address, timeout=10) as client:
        client.sendall(b"not http\r\n\r\n")
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 400 ")
