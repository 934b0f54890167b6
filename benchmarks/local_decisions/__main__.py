"""Measures local decisions.

    python -m benchmarks.local_decisions speed
    python -m benchmarks.local_decisions regret [--runs 40]
    python -m benchmarks.local_decisions budget [--runs 10]
    python -m benchmarks.local_decisions uploads [--database postgresql]
    python -m benchmarks.local_decisions kills [--kills 20] [--assignments 100000]

The Python client must be importable: `pip install ./clients/python`. For `speed`, also install
benchmarks/peers.txt, and run `npm ci && npm run build` in clients/typescript.
"""

import typer

from benchmarks.local_decisions.budget import budget
from benchmarks.local_decisions.kills import kills
from benchmarks.local_decisions.regret import regret
from benchmarks.local_decisions.speed import speed
from benchmarks.local_decisions.uploads import uploads

app = typer.Typer()
for command in (speed, regret, budget, uploads, kills):
    app.command()(command)
app()
