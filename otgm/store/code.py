"""What can be learned from source files without running them: their imports, and a method's options."""

import ast
from functools import cache
from pathlib import Path
from typing import Any

from otgm.store.files import file_hash
from otgm.store.shipped import PACKAGE

COMPUTED = object()  # stands for a default that is no literal


@cache
def _tree(content: bytes) -> ast.Module:
    try:
        return ast.parse(content)
    except (SyntaxError, ValueError):
        return ast.Module([], [])  # the jobs that run the file report the error


def _module_files(name: str, importer: Path, level: int = 0) -> list[Path]:
    """The files that importing `name` runs, if they belong to this package or lie beside the importer."""
    parts = name.split(".")
    if level:
        root = importer.parents[level - 1]
    elif parts[0] == "otgm":
        root = PACKAGE.parent
    elif importer.is_relative_to(PACKAGE):
        return []
    else:
        root = importer.parent
    stems = [root.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    return [
        path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()
    ]


@cache
def _imports(path: Path, content: bytes) -> set[Path]:
    files: set[Path] = set()
    for node in ast.walk(_tree(content)):
        if isinstance(node, ast.Import):
            files.update(*(_module_files(alias.name, path) for alias in node.names))
        elif isinstance(node, ast.ImportFrom):
            names = (".".join(filter(None, [node.module, alias.name])) for alias in node.names)
            files.update(*(_module_files(name, path, node.level) for name in names))
    return files


def code_hashes(stage: str, source: str | None = None) -> dict[str, str]:
    """The hash of each file that a stage, and the method file `source`, import directly or indirectly."""
    method = [Path(source)] if source and source.endswith(".py") else []
    found, waiting = set(), [PACKAGE / "stages" / f"{stage}.py", *method]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting.extend(_imports(path, path.read_bytes()))

    def portable_name(path: Path) -> str:
        beside_method = method and path.is_relative_to(method[0].parent) and not path.is_relative_to(PACKAGE)
        if path in method or beside_method:
            return path.relative_to(method[0].parent).as_posix()
        return path.relative_to(PACKAGE.parent).as_posix() if path.is_relative_to(PACKAGE) else path.name

    return dict(sorted((portable_name(path), file_hash(path)[:16]) for path in found))


def declared_options(source: Path, name: str = "Options") -> dict[str, Any] | None:
    """The fields of a method's `Options` with their defaults; None if only running the file could tell."""
    for node in reversed(_tree(source.read_bytes()).body):
        if isinstance(node, ast.ClassDef) and node.name == name:
            return _class_options(source, node)
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    files = _module_files(node.module, source, node.level) if node.module else []
                    return declared_options(files[-1], alias.name) if files else None
    return None


def _class_options(source: Path, definition: ast.ClassDef) -> dict[str, Any] | None:
    options: dict[str, Any] = {}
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
                options[node.target.id] = ast.literal_eval(node.value) if node.value else COMPUTED
            except ValueError:
                options[node.target.id] = COMPUTED
    return options
