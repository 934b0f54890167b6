"""Run as `python -m tests.docs.test_openapi`, this writes docs/openapi.json afresh."""

import json
from pathlib import Path

from tests.support.servers import Server

DOCUMENT = Path(__file__).parents[2] / "docs/openapi.json"


def test_the_committed_document_is_what_the_server_serves(server):
    committed = json.loads(DOCUMENT.read_text(encoding="utf-8"))
    served = server.http.get("/openapi.json").json()
    assert committed == served, "run: python -m tests.docs.test_openapi"


if __name__ == "__main__":
    with Server("sqlite:///bandit.db") as fresh:
        text = json.dumps(fresh.http.get("/openapi.json").json(), indent=2, ensure_ascii=False)
    DOCUMENT.write_text(f"{text}\n", encoding="utf-8")
