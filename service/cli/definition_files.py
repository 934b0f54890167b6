"""Reading experiments' definitions from YAML and JSON files.

A YAML library would read the arms `on`, `no` and `1.10` as true, false and 1.1. So the library
only parses, and the definition's schema says which of the scalars are names.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from service.experiments.schemas.definition import Definition
from service.lab.errors import BadInput

Schema = dict[str, Any]

# As in YAML 1.2, except that digits with a leading zero, such as a postcode, stay text.
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_FLOAT = re.compile(rf"({_INTEGER.pattern}(\.[0-9]*)?|[-+]?\.[0-9]+)([eE][-+]?[0-9]+)?")


def read_definitions(files: Sequence[Path]) -> dict[str, tuple[Path, dict[str, Any]]]:
    """Each definition with its file, by key. A file holds one, a list, or several documents."""
    found: dict[str, tuple[Path, dict[str, Any]]] = {}
    for file in files:
        for definition in _read(file):
            key = definition.get("key") if isinstance(definition, dict) else None
            if not isinstance(key, str):
                raise BadInput(f"{file}: each definition is a mapping with a `key`.")
            if key in found:
                raise BadInput(f"{file}: {key} is also defined in {found[key][0]}.")
            found[key] = file, definition
    return found


def _read(file: Path) -> list[Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".json":
            documents = [json.loads(text)]
        else:
            one_or_many = [_schema(), {"items": _schema()}]
            nodes = yaml.compose_all(text, yaml.BaseLoader)
            documents = [_value(node, one_or_many) for node in nodes]
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise BadInput(f"Cannot read {file}: {error}") from None
    lists = (each if isinstance(each, list) else [each] for each in documents if each is not None)
    return [definition for each in lists for definition in each]


def _value(node: yaml.Node, schemas: list[Schema]) -> Any:
    """`schemas` are those that the node may have to fit. With none, it is any JSON."""
    schemas = list(_alternatives(schemas))
    if isinstance(node, yaml.SequenceNode):
        items = [each["items"] for each in schemas if "items" in each]
        return [_value(item, items) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {
            name: _value(part, _of_field(schemas, name)) for name, part in _fields(node).items()
        }
    assert isinstance(node, yaml.ScalarNode)
    return node.value if node.style else _scalar(node.value, {s.get("type") for s in schemas})


def _scalar(text: str, types: set[str | None]) -> Any:
    is_name = "string" in types and "number" not in types
    if text in _NULLS and (not is_name or "null" in types):
        return None
    if is_name:
        return text
    if text in _BOOLEANS:
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def _fields(node: yaml.MappingNode) -> dict[str, yaml.Node]:
    """A mapping's parts by name, over those that it merges in with `<<`."""
    merged: dict[str, yaml.Node] = {}
    own: dict[str, yaml.Node] = {}
    for name, part in node.value:
        if not isinstance(name, yaml.ScalarNode) or name.value in own:
            raise ValueError(f"line {name.start_mark.line + 1} has a repeated or compound name")
        if name.value == "<<" and isinstance(part, yaml.MappingNode):
            merged |= _fields(part)
        else:
            own[name.value] = part
    return merged | own


def _of_field(schemas: list[Schema], name: str) -> list[Schema]:
    found = [
        part
        for each in schemas
        for part in (
            each.get("properties", {}).get(name),
            each.get("additionalProperties"),
            *each.get("patternProperties", {}).values(),
        )
    ]
    return [part for part in found if isinstance(part, dict)]


def _alternatives(schemas: list[Schema]) -> Iterator[Schema]:
    for each in schemas:
        if "$ref" in each:
            yield from _alternatives([_schema()["$defs"][each["$ref"].rpartition("/")[2]]])
        else:
            yield each
            yield from _alternatives(each.get("anyOf", []) + each.get("oneOf", []))


@cache
def _schema() -> Schema:
    return Definition.model_json_schema()
