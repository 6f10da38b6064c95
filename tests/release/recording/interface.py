"""Lists the release's commands and Python names, and runs the Python in its docs."""

import contextlib
import inspect
import io
import json
import re
import sys
import tempfile
import tomllib
from pathlib import Path

import click
import msgspec

import comove
import comove.discords
from comove_cli import main

from comove_services.runtime.config import Config  # isort: skip (a module of the release)

FOLDER = Path(sys.argv[1])
PAGES = {str(path): path.read_text() for path in [Path("README.md"), *sorted(Path("docs").glob("*.md"))]}
CODE = re.findall(r"```python.*?```|(?<!`)`[^`\n]+`", "".join(PAGES.values()), re.DOTALL)
DOCUMENTED = set(re.findall(r"\w+", " ".join(CODE)))


def commands():
    """Each command's options, with their choices. An argument is named by its position."""
    found = {}
    for name, command in main.comove.commands.items():
        arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
        found[name] = {
            spelling: list(getattr(parameter.type, "choices", ()))
            for parameter in command.params
            for spelling in (
                [str(arguments.index(parameter))]
                if parameter in arguments
                else parameter.opts + parameter.secondary_opts
            )
        }
    return found


def parameters(function):
    listed = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return {
        "positional": [each.name for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD],
        "keywords": [each.name for each in listed if each.kind is each.KEYWORD_ONLY and each.name in DOCUMENTED],
    }


def python_names():
    """Those that users call have their parameters. Users only read results, so those have just their fields."""
    found = {}
    public = {name: getattr(comove, name) for name in comove.__all__}
    for name, value in (public | {"discords.DiscordWatch": comove.discords.DiscordWatch}).items():
        is_result = hasattr(value, "__dataclass_fields__") and not name.endswith("Parameters")
        found[name] = None if is_result or name == "InputError" else parameters(value)
        if inspect.isclass(value):
            for member in sorted({*dir(value), *getattr(value, "__dataclass_fields__", ())} & DOCUMENTED):
                attribute = getattr(value, member, None)
                if not member.startswith("_"):
                    found[f"{name}.{member}"] = parameters(attribute) if inspect.isfunction(attribute) else None
    return found


def examples():
    """By page, its Python blocks and what each printed."""
    found = {}
    for page, text in PAGES.items():
        names = {}
        for block in re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            with (
                tempfile.TemporaryDirectory() as scratch,
                contextlib.chdir(scratch),
                contextlib.redirect_stdout(io.StringIO()) as printed,
            ):
                exec(block, names)
            found.setdefault(page, []).append({"code": block, "printed": printed.getvalue()})
    return found


def keys_of(table, prefix=""):
    for key, value in table.items():
        yield prefix + key
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict):
                yield from keys_of(part, f"{prefix}{key}.")


text = (FOLDER / "every_key.toml").read_text()
with_defaults = msgspec.to_builtins(msgspec.toml.decode(text, type=Config))
assert set(keys_of(with_defaults)) <= set(keys_of(tomllib.loads(text))), "every_key.toml lacks a key"
for name, content in {"commands": commands(), "python_names": python_names(), "examples": examples()}.items():
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (FOLDER / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")
