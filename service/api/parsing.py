"""From a body's bytes to a request model, in bounded memory.

Four megabytes of JSON can hold two million lists, or a million faults. Building either would take
hundreds of megabytes, so both are refused before they are built.
"""

import json
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from service.experiments.refusals import Refusal, invalid, refuse_faults
from service.experiments.schemas.faults import fault_of
from service.experiments.schemas.fields import MAX_ARMS

MOST_CONTAINERS = 250_000
MOST_FIELDS = MAX_ARMS  # The widest objects have a field for each arm.
# A body with more values than this is told only the first fault of each list.
_MOST_VALUES_EXPLAINED = 50_000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


class BodyParser:
    def __init__(self, model: Any) -> None:
        self._thorough: TypeAdapter[Any] = TypeAdapter(model)
        # Without this private flag, each model would keep its own validator and list every fault.
        self._quick = SchemaValidator(
            _failing_fast(self._thorough.core_schema), _use_prebuilt=False
        )

    def parse(self, content: bytes) -> Any:
        """The model, or a Refusal that points at its faults. No content is read as `null`."""
        document = _read_json(content) if content else None
        try:
            return self._quick.validate_python(document)
        except ValidationError as error:
            if document is None:
                raise invalid("#", "send a JSON body") from None
            if content.count(b",") <= _MOST_VALUES_EXPLAINED:
                error = self._every_fault(document) or error
            raise _refusal(error, document) from None

    def _every_fault(self, document: Any) -> ValidationError | None:
        try:
            self._thorough.validate_python(document)
        except ValidationError as error:
            if error.error_count() <= _MOST_VALUES_EXPLAINED:
                return error
        return None


def _refusal(error: ValidationError, document: Any) -> Refusal:
    errors = error.errors(include_url=False, include_input=False)
    # Each member of a union complains about the same place; the last one is kept.
    return refuse_faults(list(dict(fault_of(each, document) for each in errors).items()))


def _failing_fast(schema: Any) -> Any:
    """A copy of a pydantic schema whose lists and dictionaries stop at their first bad item."""
    if type(schema) in (list, tuple):
        return type(schema)(map(_failing_fast, schema))
    if not isinstance(schema, dict):
        return schema
    copy = {name: _failing_fast(part) for name, part in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") in ("list", "dict") else copy


def _check_width(fields: dict[str, Any]) -> dict[str, Any]:
    if len(fields) > MOST_FIELDS:
        raise invalid("#", f"an object has at most {MOST_FIELDS:,} fields")
    return fields


_DECODER = json.JSONDecoder(object_hook=_check_width)


def _read_json(content: bytes) -> Any:
    try:
        text = content.decode().removeprefix("\ufeff")
        if _too_many_containers(text) and _too_many_containers(_STRING.sub("", text)):
            raise invalid("#", f"a body holds at most {MOST_CONTAINERS:,} objects and lists")
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise invalid("#", f"the body is not JSON: {error.msg} at character {error.pos}") from None
    except (ValueError, RecursionError):
        cause = "it is not UTF-8, is nested too deeply, or has a number with too many digits"
        raise invalid("#", f"the body cannot be read as JSON: {cause}") from None


def _too_many_containers(text: str) -> bool:
    return text.count("{") + text.count("[") > MOST_CONTAINERS
