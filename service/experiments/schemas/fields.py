"""The building blocks of every definition and request, with the stated limits."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

MAX_ARMS = 10_000
MAX_STATES = 64
MAX_TRANSITION_CELLS = 1_000_000
MAX_BATCH_DECISIONS = 1_000
MAX_BATCH_PLAYS = 100_000
MAX_REWARDS = 10_000
MAX_HISTORY = 100_000
MAX_REWARD = 1e12
MAX_SECONDS = 10 * 365 * 86_400

KEY_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
NAME_PATTERN = r"^[^\x00-\x1f\x7f-\x9f]*$"
TEXT_PATTERN = r"^[^\x00]*$"


class Schema(BaseModel):
    """Refuses unknown fields, NaN and numbers in quotes, so that a typo never passes."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    def meaning(self) -> str:
        """A text that two requests share exactly when they ask for the same thing."""
        return self.model_dump_json(exclude_none=True)


def example(body: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


def is_unset(value: Any) -> bool:
    """For `exclude_if`: an object that users compare whole shows only the options that they set."""
    return value is None or value is False


def _spell_integer(name: Any) -> Any:
    return str(name) if type(name) is int else name


NameText = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=NAME_PATTERN)]
Name = Annotated[NameText, BeforeValidator(_spell_integer, json_schema_input_type=NameText | int)]
Key = Annotated[str, StringConstraints(pattern=KEY_PATTERN)]
Reward = Annotated[float, Field(ge=-MAX_REWARD, le=MAX_REWARD)]
Value = bool | Reward
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]


def first_repeat(names: list[str]) -> str | None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None


def _distinct(names: list[str]) -> list[str]:
    if (name := first_repeat(names)) is not None:
        raise ValueError(f"{name!r} is listed twice")
    return names


Distinct = AfterValidator(_distinct)
Names = Annotated[list[Name], Field(min_length=1, max_length=MAX_ARMS), Distinct]
