"""A method's file, loaded by path. The baselines and users' methods come in the same way."""

import importlib.util
import sys
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from otgm.errors import OtgmError
from otgm.files import value_hash
from otgm.stored_runs.imports import is_installed
from otgm.stored_runs.keys import hashes_from
from otgm.stored_runs.migrate import accepted_options

Base = TypeVar("Base")

_imported: set[str] = set()  # the modules beside the method that was loaded last
_searched: list[str] = []


@dataclass(frozen=True)
class _NoOptions:
    pass


def _make_way(folder: Path) -> None:
    """Let the modules beside a method be imported, and forget the last method's, whose names may clash."""
    while _imported:
        sys.modules.pop(_imported.pop(), None)
    while _searched:
        if (entry := _searched.pop()) in sys.path:
            sys.path.remove(entry)
    if not (folder / "__init__.py").exists():
        _searched.append(str(folder))
        sys.path.append(str(folder))  # last, so that it shadows no library
    importlib.invalidate_caches()


def _lies_in(folder: Path, module: ModuleType) -> bool:
    places = [vars(module).get("__file__"), *vars(module).get("__path__", [])]
    paths = [Path(place) for place in places if isinstance(place, str)]
    return any(path.is_relative_to(folder) and not is_installed(path) for path in paths)


@lru_cache(maxsize=1)
def _module(source: Path, code: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"otgm_method_{code}", source)
    assert spec is not None
    _make_way(source.parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Python's bytecode cache misses an edit of equal length within one second, so none is made.
    before, cached, sys.dont_write_bytecode = set(sys.modules), sys.dont_write_bytecode, True
    try:
        exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    finally:
        sys.dont_write_bytecode = cached
        _imported.update(
            name
            for name in sys.modules.keys() - before
            if name.partition(".")[0] != "otgm" and _lies_in(source.parent, sys.modules[name])
        )
    return module


def class_and_options(source: Path, base: type[Base], options: dict[str, Any]) -> tuple[type[Base], Any]:
    """The one subclass of `base` that the file defines, and its `Options`, checked."""
    module = _module(source, value_hash(hashes_from(source)))
    defined = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, base) and value.__module__ == module.__name__
    ]
    final = [kind for kind in defined if not any(kind in other.__mro__[1:] for other in defined)]
    if len(final) != 1:
        name = f"{base.__module__}.{base.__name__}"
        raise OtgmError(f"{source} must define one subclass of {name}, and defines {len(final)}.")
    declared = getattr(module, "Options", _NoOptions)
    names = {field.name for field in fields(declared)}
    options = accepted_options(options, names)
    if unknown := set(options) - names:
        raise OtgmError(f"{source} has no option {min(unknown)!r}.")
    try:
        checked = TypeAdapter(declared).validate_python(options)
    except ValidationError as error:
        first = error.errors()[0]
        raise OtgmError(
            f"Bad option for {source}: {' '.join([*map(str, first['loc']), first['msg']])}."
        ) from None
    return final[0], checked
