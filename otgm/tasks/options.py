"""A method's options, read from its file without running it."""

import ast
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from otgm.config.names import known
from otgm.config.schema import Number, Whole
from otgm.errors import OtgmError
from otgm.stored_runs.imports import module_files, parse, search_path
from otgm.stored_runs.migrate import refuse_removed_option

_COMPUTED = object()  # stands for a default that is no literal
_PLAIN_TYPES: dict[str, Any] = {"int": Whole, "float": Number, "bool": bool}
_tree = cache(parse)
_adapter = cache(lambda annotation: TypeAdapter(_PLAIN_TYPES[annotation]))


@dataclass(frozen=True)
class Option:
    annotation: str
    default: Any


def declared_options(source: Path, name: str = "Options") -> dict[str, Option] | None:
    """The fields of a method's `Options`; None if only running the file could tell."""
    for node in reversed(_tree(source.read_bytes()).body):
        if isinstance(node, ast.ClassDef) and node.name == name:
            return _class_options(source, node)
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    files = module_files(node.module or "", node.level, source, search_path(source))
                    return declared_options(files[-1], alias.name) if files else None
    return None


def _class_options(source: Path, definition: ast.ClassDef) -> dict[str, Option] | None:
    options: dict[str, Option] = {}
    for base in definition.bases:
        inherited = None
        if isinstance(base, ast.Name) and base.id != definition.name:
            inherited = declared_options(source, base.id)
        if inherited is None:
            return None
        options |= inherited
    for node in definition.body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            try:
                default = ast.literal_eval(node.value) if node.value else _COMPUTED
            except ValueError:
                default = _COMPUTED
            options[node.target.id] = Option(ast.unparse(node.annotation), default)
    return options


def resolved_options(
    method: str, source: Path, declared: dict[str, Option] | None, given: dict[str, Any]
) -> dict[str, Any]:
    """With the defaults filled in, so that two experiments that ask for the same run share it."""
    if declared is None:
        if given and b"Options" not in source.read_bytes():
            raise OtgmError(f"Unknown option {min(given)!r}: the method {method} has no options.")
        return given
    options = {name: option.default for name, option in declared.items() if option.default is not _COMPUTED}
    for typed, value in given.items():
        if typed not in declared:
            refuse_removed_option(typed, method)
        name = known(f"{method} option", str(typed), declared)
        annotation = (
            "float"
            if isinstance(declared[name].default, float) and type(value) is int
            else declared[name].annotation
        )
        try:  # the method checks the other types when it is built
            options[name] = (
                _adapter(annotation).validate_python(value) if annotation in _PLAIN_TYPES else value
            )
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise OtgmError(f"Bad value {value!r} for the {method} option {name!r}: {cause}.") from None
    return options
