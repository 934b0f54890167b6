"""The names that programs depend on, as nested objects, so that additions compare equal."""

import inspect
from importlib import import_module

import typer.main

_CALLS = """decide decide_batch reward reward_many event events flush local_status report create
    read update add_arms retire_arms restore_arms add_history forget export delete"""
_ERRORS = """BanditError Unavailable Busy Refused InvalidRequest Unauthorized Forbidden NotFound
    Conflict Paused RewardConflict"""

# The Python names that the docs and examples show. A class lists the members that they show.
SHOWN = {
    "markov_bandit": {
        **dict.fromkeys(["BadInput", "Choice", "NO_STATE", "SlatePolicy"], ""),
        **dict.fromkeys(["evaluate", "fit", "simulate", "watch"], ""),
        **dict.fromkeys(["Contextual", "Restless", "RoundRobinKLUCB", "Thompson"], ""),
        **dict.fromkeys(["Assessment", "Gaussian", "Layout", "Observation", "OwnPolicy"], ""),
        "Bandit": "decide reward observe serve effective_observations",
        "Bernoulli": "divergence",
        "MarkovFamily": "divergence",
        "Model": "minimizing",
        "ObservationOrder": "insert",
        "Trainer": "reward",
    },
    "markov_bandit_client": {
        **dict.fromkeys(_ERRORS.split(), ""),
        **dict.fromkeys(["DecisionRequest", "Event", "Observation", "Reward"], "__init__"),
        **dict.fromkeys(["Fallback", "Local"], "__init__"),
        **dict.fromkeys(["Client", "AsyncClient"], "__init__ experiment close"),
        **dict.fromkeys(["Experiment", "AsyncExperiment"], _CALLS),
        "Decision": "id round arms arm propensities explored holdout fallback created_at version",
        "Receipt": "accepted duplicates late dropped queued",
    },
    # What the example of a `SlatePolicy` imports.
    "service.core.observation": {"Neighbours": "", "Observation": ""},
    "service.core.policies.base": {"Request": "available plays", "Slate": "", "SlatePolicy": ""},
    "service.core.state": {"BanditState": "statistic"},
    "service.core.statistics.base": {"Figures": "", "Statistic": "learn dump load figures"},
}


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
        module: {
            name: _describe(getattr(import_module(module), name), members.split(), module)
            for name, members in names.items()
        }
        for module, names in SHOWN.items()
    }


def _describe(thing, members, module):
    """Only the client's parameters are all documented. `test_programs` holds the others'."""
    has_parameters = module == "markov_bandit_client"
    fields = getattr(thing, "__annotations__", ())
    found = {
        name: getattr(thing, name, None)
        for name in members
        if hasattr(thing, name) or name in fields
    }
    return {
        name: _parameters(member) if has_parameters and inspect.isfunction(member) else {}
        for name, member in found.items()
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
