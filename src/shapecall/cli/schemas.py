"""From `--schema` to a shape, and from its values back to JSON.

Whatever could be the name of a file is taken for one, so that a slip in a file name is an error
and never a one-line schema.
"""

import difflib
import importlib
import json
import os
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from shapecall import UsageError
from shapecall.bulk.text import read_text
from shapecall.bulk.values import Values

_PYTHON = re.compile(r"(?P<path>.+\.py)(?::+(?P<name>[^\s:/\\]*))?", re.IGNORECASE)
# A drive, or a dot or slash that comes before any mark of the one-line form.
_PATH = re.compile(r"[A-Za-z]:[/\\]|[^,:\n|(\[{\"']*[./\\](?![^,:\n]*\|)|\S+[.,](?:json\Z|py:)")
# A file name short of its ending: `invoice` or `invoice:Invoice`, but not `total:float`.
_BARE_NAME = re.compile(r"[\w-]+(?::\w+)?")
_KEYWORDS = {"type", "properties", "items", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}


def load_shape(spec: str) -> Any:
    """Read `file.py:Class`, a JSON Schema (in a file or as it stands) or a one-line schema."""
    spec = spec.strip()
    if spec.startswith("{"):
        return _json_schema(spec, "--schema")
    python = _PYTHON.fullmatch(spec)
    if python and (python["name"] or _PATH.match(spec)):
        return _python_shape(_existing(python["path"]), python["name"] or "")
    if _PATH.match(spec) or os.path.isfile(spec):
        return _json_schema(read_text(_existing(spec)), spec)

    from shapecall.cli import oneline

    schema = oneline.parse(spec)
    name, field = next(iter(schema["properties"].items()))
    if _BARE_NAME.fullmatch(spec) and (spec == name or "description" in field):
        raise UsageError(
            f"There is no schema file {spec}. Write file.py:Class or file.json, "
            f"or '{name} str' for a single field."
        )
    return schema


def to_json(shape: Any, value: Any) -> str:
    return Values(shape).to_json(value)


def file_of(spec: str) -> str:
    """The file that `--schema` names, if it names one."""
    python = _PYTHON.fullmatch(spec.strip())
    return os.path.expanduser(python["path"] if python else spec.strip())


def _existing(name: str) -> Path:
    path = Path(os.path.expanduser(name))
    if not os.path.exists(path):
        neighbours = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        close = difflib.get_close_matches(path.name, neighbours, n=1, cutoff=0.75)
        hint = f" Did you mean {path.parent / close[0]}?" if close else ""
        raise UsageError(f"There is no schema file {name}.{hint}")
    return path


def _json_schema(text: str, name: str) -> dict[str, Any]:
    try:
        schema = json.loads(text)
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply.") from None
    except ValueError as error:
        raise UsageError(f"{name} is not valid JSON: {error}.") from None
    # Any object is a legal schema, so a sample value given by mistake would let anything through.
    if not isinstance(schema, dict) or _KEYWORDS.isdisjoint(schema):
        raise UsageError(f'{name} is not a JSON Schema: it has no "type" or "properties".')
    return schema


def _python_shape(path: Path, name: str) -> Any:
    try:
        module = _import_file(path.absolute())
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path.absolute())]
        place = f", line {lines[-1]}" if lines else ""
        raise UsageError(f"Cannot import {path}{place}: {type(error).__name__}: {error}") from None

    shape: Any = module
    try:
        for part in name.split("."):
            shape = getattr(shape, part)
    except AttributeError:
        classes = [
            key
            for key, value in vars(module).items()
            if isinstance(value, type) and value.__module__ == module.__name__
        ]
        problem = f"{path} has no {name}." if name else f"Name a class, as in {path}:Class."
        raise UsageError(f"{problem} Its classes: {', '.join(classes) or 'none'}.") from None
    return shape


def _import_file(path: Path) -> ModuleType:
    root, names = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    # Last on the path: a user's email.py must not stand in for the standard library's.
    sys.path += [str(path.parent), str(root)]
    if len(names) > 1:
        return importlib.import_module(".".join(names))

    # pydantic looks up postponed annotations in sys.modules.
    module = sys.modules["__schema__"] = ModuleType("__schema__")
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
