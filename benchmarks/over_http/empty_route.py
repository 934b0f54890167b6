"""The limit: a FastAPI route that validates a body and does nothing, served as the service is."""

import typer
from fastapi import FastAPI
from pydantic import BaseModel

from service.api import server

app = FastAPI()


class Body(BaseModel):
    exclude: list[str] = []


@app.post("/empty", status_code=201)
async def empty(body: Body) -> dict[str, bool]:
    return {"ok": True}


@app.get("/readyz")
async def ready() -> None:
    """For the harness that starts this process."""


def main(port: int = 0) -> None:
    server.run(app, server.listen("127.0.0.1", port))


if __name__ == "__main__":
    typer.run(main)
