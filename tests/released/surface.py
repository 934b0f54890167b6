"""The names that programs depend on, as nested objects, so that additions compare equal."""

import dataclasses
import inspect

import markov_bandit_client
import typer.main

import markov_bandit


def routes(document):
    """Each operation's parameters, request fields and fields of successful answers."""
    return {
        f"{method.upper()} {path}": {
            "parameters": {p["name"]: p["in"] for p in operation.get("parameters", ())},
            "request": _content(operation.get("requestBody", {}), document),
            **{
                status: _content(response, document)
                for status, response in operation["responses"].items()
                if status.startswith("2")
            },
        }
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def _content(body, document):
    return {
        media_type: dict.fromkeys(_fields(content.get("schema", {}), document), True)
        for media_type, content in body.get("content", {}).items()
    }


def _fields(schema, document, path=""):
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path}={value}"
    for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _fields(option, document, path)
    if "items" in schema:
        yield from _fields(schema["items"], document, f"{path}[]")
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(field, document, f"{path}.{name}")


def commands():
    from service.cli.main import app  # The entry point that pyproject.toml names.

    return {
        name: {flag: parameter.param_type_name for parameter in c.params for flag in parameter.opts}
        for name, c in typer.main.get_command(app).commands.items()
    }


def python_names():
    return {
        package.__name__: {name: _describe(getattr(package, name)) for name in package.__all__}
        for package in (markov_bandit, markov_bandit_client)
    }


def _describe(thing):
    if inspect.isfunction(thing):
        return _parameters(thing)
    if not inspect.isclass(thing):
        return {}
    names = set(dir(thing)) - set(dir(Exception))
    if dataclasses.is_dataclass(thing):
        names |= {field.name for field in dataclasses.fields(thing)}
    members = {name: getattr(thing, name, None) for name in sorted(names) if name[0] != "_"}
    if inspect.isfunction(thing.__init__):
        members["__init__"] = thing.__init__
    return {
        name: _parameters(member) if inspect.isfunction(member) or inspect.ismethod(member) else {}
        for name, member in members.items()
    }


def _parameters(function):
    """A parameter must keep its place, and its default if it had one."""
    described = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if not is_starred and parameter.name[0] != "_":
            described[parameter.name] = facts = {}
            if parameter.kind != parameter.KEYWORD_ONLY:
                facts["place"] = place
            if parameter.default is not parameter.empty:
                facts["optional"] = True
    return described
