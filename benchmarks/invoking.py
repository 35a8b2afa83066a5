"""Command lines that reach a feature through the command or through Python."""

import sys

_POSITIONAL = {"path", "dataset", "manifest", "images"}


def command(name, *flags, **arguments):
    """Takes the arguments of the Python function of that name."""
    words = [sys.executable, "-m", "flaresynth", name, *flags]
    for key, value in arguments.items():
        if key == "overrides":
            words += [f"--set={setting}={to}" for setting, to in value.items()]
        elif key in _POSITIONAL:
            words.append(str(value))
        else:
            words.append(f"--no-{key}" if value is False else f"--{key}={value}")
    return words


def function(name, **arguments):
    return _python(f"import flaresynth; flaresynth.{name}(**{_literal(arguments)})")


INTERFACES = {"command": command, "Python": function}


def program(name, **arguments):
    """`name` is a module and function in `programs`."""
    module, called = name.split(".")
    return _python(
        f"import json; from benchmarks.programs.{module} import {called}; "
        f"print(json.dumps({called}(**{_literal(arguments)})))"
    )


def _python(code):
    return [sys.executable, "-c", code]


def _literal(value):
    if isinstance(value, dict):
        return {key: _literal(each) for key, each in value.items()}
    return value if isinstance(value, int | float | list) else str(value)
