"""Runs the blocks that the docs open with ```bash tested or ```python tested.

A page's blocks run in order, in an empty directory, against a fresh server. Neighbours in one
language share a process. The fields of a ```json answer block must all be in what the block
before it printed last; values are not compared.
"""

import itertools
import json
import re
import subprocess
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.servers import Server

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):8000")
BOUNDARY = "--- end of block ---"
SHELLS = {
    "bash": (["bash", "-euo", "pipefail", "-c"], f"echo '{BOUNDARY}'"),
    "python": (["python", "-c"], f"print('{BOUNDARY}')"),
}


@dataclass
class Snippet:
    language: str
    code: str
    answer: object = None


def snippets_of(page):
    snippets = []
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        match token.info.split():
            case [language, "tested"]:
                snippets.append(Snippet(language, token.content))
            case ["json", "answer"]:
                snippets[-1].answer = json.loads(token.content)
    return snippets


def fields(value, path=""):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{path}/{name}"
            yield from fields(inner, f"{path}/{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, path)


def last_json(output):
    """curl ends an answer with no newline, so several may run together."""
    value, position = None, 0
    while (position := output.find("{", position)) >= 0:
        value, position = json.JSONDecoder().raw_decode(output, position)
    return value


def run(snippets, address, **options):
    command, print_boundary = SHELLS[snippets[0].language]
    script = "".join(f"{snippet.code}\n{print_boundary}\n" for snippet in snippets)
    script = ADDRESS.sub(address, script)
    done = subprocess.run(
        [*command, script], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    for snippet, output in zip(snippets, done.stdout.split(BOUNDARY)[:-1], strict=True):
        if snippet.answer is not None:
            assert set(fields(snippet.answer)) <= set(fields(last_json(output))), snippet.code


PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("clients/*/README.md")]
TESTED = sorted(str(page.relative_to(ROOT)) for page in PAGES if snippets_of(page))
QUICK = ["README.md", "docs/api.md", "docs/choosing.md"]


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=() if page in QUICK else pytest.mark.slow) for page in TESTED]
)
def test_a_pages_snippets_work(page, tmp_path, user_environment):
    snippets = snippets_of(ROOT / page)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    needs_server = any(ADDRESS.search(snippet.code) for snippet in snippets)
    with Server(f"sqlite:///{tmp_path}/docs.db") if needs_server else nullcontext() as server:
        address = server.url.removeprefix("http://") if server else ""
        for _, neighbours in itertools.groupby(snippets, key=lambda snippet: snippet.language):
            run(list(neighbours), address, cwd=tmp_path, env=user_environment)


@pytest.mark.parametrize("page", [*QUICK, "docs/client.md", "docs/tutorial.md"])
def test_the_pages_that_newcomers_copy_from_are_run(page):
    assert page in TESTED
