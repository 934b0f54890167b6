"""What answers have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Interval = Annotated[list[float], Field(min_length=2, max_length=2, examples=[[0.61, 0.78]])]
Cursor = Annotated[str | None, Field(description="Pass it as `cursor` for the next page.")]


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)
