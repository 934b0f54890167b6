"""The options of every command that talks to a server."""

from typing import Annotated

import typer

Url = Annotated[str, typer.Option("--url", help="The server, such as http://127.0.0.1:8000.")]
AccessKey = Annotated[
    str | None, typer.Option("--key", envvar="BANDIT_KEY", help="An admin key of the server.")
]
