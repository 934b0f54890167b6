"""A long list of like objects, checked and kept a field at a time.

That costs a third of making a model of each object, and fields that none of them has cost nothing.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from pydantic import (
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    WrapValidator,
)

from service.experiments.schemas.fields import Schema


class Columns:
    def __init__(self, item: type[Schema], length: int, given: dict[str, list[Any]]) -> None:
        self._item, self._length, self._given = item, length, given

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, field: str) -> list[Any]:
        """That field of every object."""
        return self._given.get(field) or [_fields_of(self._item)[1][field]] * self._length

    def rows(self, *fields: str) -> "zip[tuple[Any, ...]]":
        return zip(*map(self.__getitem__, fields), strict=True)


def columns_of(item: type[Schema], most: int) -> GetPydanticSchema:
    """Annotates `Columns`. To clients it is a list of up to `most` of `item`."""

    def check(objects: Any, check_each: Callable[[Any], list[Schema]]) -> Columns:
        if type(objects) is list and len(objects) <= most and {*map(type, objects)} <= {dict}:
            with suppress(KeyError, ValidationError):
                return Columns(item, len(objects), _checked(item, objects))
        # Only the objects' own validator can say where each fault lies.
        models = check_each(objects)
        given = {name: [getattr(each, name) for each in models] for name in item.model_fields}
        return Columns(item, len(models), given)

    listed = Annotated[list[item], Field(max_length=most), WrapValidator(check)]  # type: ignore[valid-type]
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(listed))


def _checked(item: type[Schema], objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Raises KeyError for a field that is unknown, or is required and missing."""
    (required, defaults), columns = _fields_of(item), {}
    for name in required.union(*objects):
        if name in required:
            values = [each[name] for each in objects]
        else:
            default = defaults[name]
            values = [each.get(name, default) for each in objects]
        columns[name] = _column_check(item, name)(values)
    return columns


@cache
def _fields_of(item: type[Schema]) -> tuple[frozenset[str], dict[str, Any]]:
    """The required fields, and every field's default. `model_fields` is slow to read."""
    fields = item.model_fields
    required = frozenset(name for name, field in fields.items() if field.is_required())
    return required, {name: field.default for name, field in fields.items()}


@cache
def _column_check(item: type[Schema], name: str) -> Callable[[list[Any]], list[Any]]:
    field = item.model_fields[name].rebuild_annotation()
    column = Annotated[list[field], Field(fail_fast=True)]  # type: ignore[valid-type]
    return TypeAdapter(column, config=Schema.model_config).validate_python
