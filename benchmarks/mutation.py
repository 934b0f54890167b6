"""A mutation run over the comparison and the stopping rules. It prints the survivors.

    python -m benchmarks.mutation [LINE_PATTERN]

Each mutant swaps one operator or halves one number. The tests are collected once, and run in a
forked process for each mutant, the quickest first. It needs Linux or macOS.
"""

import ast
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from service.core.analysis import comparison, stopping

TESTS = [f"tests/core/test_{name}.py" for name in ("comparison", "stopping")]
PATIENCE_SECONDS = 60

_PAIRS = (
    *((ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.And, ast.Or), (ast.BitAnd, ast.BitOr)),
    *((ast.Lt, ast.GtE), (ast.Gt, ast.LtE), (ast.Eq, ast.NotEq)),
)
SWAPS: dict[type, type] = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_EXTREMES = {"max": "min", "min": "max", "maximum": "minimum", "minimum": "maximum"}


def mutants(source: str) -> Iterator[tuple[int, str, ast.Module]]:
    """Each with its line and what was changed."""
    for index, _ in enumerate(ast.walk(ast.parse(source))):
        tree = ast.parse(source)
        node: Any = list(ast.walk(tree))[index]
        before = ast.unparse(node) if isinstance(node, ast.expr) else ""
        match node:
            case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in SWAPS:
                node.op = SWAPS[type(op)]()
            case ast.Compare(ops=[op]) if type(op) in SWAPS:
                node.ops = [SWAPS[type(op)]()]
            case ast.Constant(value=float(value)) if value:
                node.value = value / 2
            case ast.Attribute(attr=name) if name in _EXTREMES:
                node.attr = _EXTREMES[name]
            case ast.Name(id=name) if name in _EXTREMES:
                node.id = _EXTREMES[name]
            case _:
                continue
        yield node.lineno, f"{before} → {ast.unparse(node)}", tree


def install(tree: ast.Module, module: ModuleType) -> None:
    """Changes the functions in place, since other modules hold them by now."""
    mutated = {"__name__": module.__name__}
    exec(compile(tree, module.__name__, "exec"), mutated)
    _replace(vars(module), mutated, module.__name__)


def _replace(old: Any, new: Any, module: str) -> None:
    for name, value in new.items():
        ours, theirs = _function(old.get(name)), _function(value)
        if ours and theirs and theirs.__module__ == module and not theirs.__closure__:
            ours.__code__, ours.__kwdefaults__ = theirs.__code__, theirs.__kwdefaults__
        elif isinstance(value, type) and value.__module__ == module:
            _replace(vars(old[name]), vars(value), module)
        elif name.isupper():
            old[name] = value


def _function(member: Any) -> FunctionType | None:
    for kind, inner in ((cached_property, "func"), (property, "fget"), (classmethod, "__func__")):
        if isinstance(member, kind):
            member = getattr(member, inner)
    return member if isinstance(member, FunctionType) else None


def _passes(test: pytest.Item) -> bool:
    return not any(report.failed for report in runtestprotocol(test, log=False))


def _survives(tree: ast.Module, module: ModuleType, tests: list[pytest.Item]) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    signal.alarm(PATIENCE_SECONDS)
    status = 1
    try:
        install(tree, module)
        status = not all(map(_passes, tests))
    finally:
        os._exit(status)


class Run:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        seconds = {}
        for test in session.items:
            start = time.process_time()
            assert _passes(test), test.name
            seconds[test] = time.process_time() - start
        tests, pattern = sorted(seconds, key=seconds.__getitem__), "".join(sys.argv[1:])
        for module in (comparison, stopping):
            source, tried, survivors = Path(str(module.__file__)).read_text("utf-8"), 0, 0
            for line, change, tree in mutants(source):
                place = f"{module.__name__.rpartition('.')[2]}:{line}"
                if re.search(pattern, place):
                    tried += 1
                    if _survives(tree, module, tests):
                        survivors += 1
                        print(place, change, flush=True)
            print(f"{module.__name__}: {survivors} of {tried} survive", flush=True)
        return True


if __name__ == "__main__":
    options = ["-q", "-s", "--tb=no", "-m", "not slow", "-p", "no:cacheprovider"]
    pytest.main([*TESTS, *options], [Run()])
