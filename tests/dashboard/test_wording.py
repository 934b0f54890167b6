"""The words that the server's checks put on the page."""

import ast
import re
from pathlib import Path

import pytest

import service
from service.experiments.schemas.policies import SPECS

ROOT = Path(service.__file__).parent
SOURCES = [
    *(ROOT / "core/analysis/checks").glob("*.py"),
    ROOT / "experiments/reporting/trade_off.py",
]
WORDING = (ROOT / "dashboard/assets/wording.js").read_text(encoding="utf-8")


def checks():
    """Each function that makes a finding: the findings' names, and all the prose in it."""
    for source in SOURCES:
        for function in ast.parse(source.read_text(encoding="utf-8")).body:
            nodes = list(ast.walk(function))
            calls = [node for node in nodes if isinstance(node, ast.Call)]
            names = [call.args[0].value for call in calls if ast.unparse(call.func) == "Finding"]
            texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
            if names:
                docstring = ast.get_docstring(function, clean=False)
                prose = [text for text in texts if " " in str(text) and text != docstring]
                yield pytest.param(names, "".join(prose), id=function.name)


@pytest.mark.parametrize(("names", "prose"), list(checks()))
def test_a_check_has_a_title_and_speaks_plainly(names, prose):
    for name in names:
        assert re.search(rf'^  "?{name}"?: "', WORDING, re.MULTILINE)
    # “Reward” would be wrong for costs, so a check takes its noun from the experiment.
    assert re.findall(r"`|\w+_\w+|\breward|\bsubject", prose, re.IGNORECASE) == []
    if "arm-down" in names:
        assert "Repair or retire" in prose


def test_every_policy_has_a_name_in_the_forms():
    assert set(re.findall(r"^  (\w+): \{ name:", WORDING, re.MULTILINE)) == SPECS.keys()
