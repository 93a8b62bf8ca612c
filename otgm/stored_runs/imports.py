"""What a source file does and imports, learned without running it."""

import ast
import hashlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, cast

from otgm.files import value_hash
from otgm.shipped import PACKAGE

_PLUMBING_FILES = (
    "__init__.py",
    "errors.py",
    "escaping.py",
    "files.py",
    "helpers.py",
    "locks.py",
    "shipped.py",
)
_PLUMBING = tuple(PACKAGE / name for name in (*_PLUMBING_FILES, "config", "stored_runs"))
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))

# Parsing is most of a plan's time. So a results folder keeps what was read, by the hash of each file's
# content and of this reader: `REMEMBERED` is what the folder held, and `USED` what this process needed.
REMEMBERED: dict[str, list[Any]] = {}
USED: dict[str, list[Any]] = {}
_READER = hashlib.sha256(sys.version.encode() + Path(__file__).read_bytes()).digest()


@dataclass(frozen=True)
class Module:
    body: str  # a hash of its syntax tree without docstrings and imports' paths; empty if it does nothing
    targets: tuple[Path, ...]  # where each import without a path leads
    runs: tuple[Path, ...]  # those files, and the `__init__.py` on the way to them
    data_files: tuple[str, ...]  # its DATA_FILES


@cache
def _is_plumbing(path: Path) -> bool:
    return any(map(path.is_relative_to, _PLUMBING))


@cache
def _is_ours(path: Path) -> bool:
    return path.is_relative_to(PACKAGE)


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(
        _STANDARD_LIBRARY
    )


def search_path(entry: Path) -> tuple[Path, ...]:
    """Where the imports of a method's file are looked for: beside it, and on PYTHONPATH."""
    if _is_ours(entry):
        return ()
    extra = map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return (entry.parent, *(path for path in extra if path.is_absolute() and not is_installed(path)))


def package_file(module: str) -> Path:
    return PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _candidates(name: str, level: int, importer: Path, roots: tuple[Path, ...]) -> list[list[Path]]:
    """For each place that `name` may be found in, the files that importing it would run."""
    parts = name.split(".")
    if level:
        roots = tuple(importer.parents[level - 1 : level])
    elif parts[0] == "otgm":
        roots = (PACKAGE.parent,)
    elif _is_ours(importer):
        return []
    return [
        [path for depth in range(not level, len(parts) + 1) for path in _files_of(root, *parts[:depth])]
        for root in roots
    ]


@cache
def _files_of(root: Path, *parts: str) -> list[Path]:
    """As a package, and as a module."""
    stem = root.joinpath(*parts)
    return [stem / "__init__.py", *([] if stem == root else [stem.with_name(f"{stem.name}.py")])]


def module_files(
    name: str,
    level: int,
    importer: Path,
    roots: tuple[Path, ...],
    is_file: Callable[[Path], bool] = Path.is_file,
) -> list[Path]:
    """The files that importing `name` runs, outermost first, unless they belong to an installed library."""
    if not level and _is_ours(importer):
        importer, roots = PACKAGE, ()  # all our files then find the same, and share one search
    found = (list(filter(is_file, paths)) for paths in _candidates(name, level, importer, roots))
    return next(filter(None, found), [])


def parse(content: bytes) -> ast.Module:
    try:
        return ast.parse(content)
    except (SyntaxError, ValueError):  # the jobs that run the file report the error
        return ast.Module([ast.Expr(ast.Constant(content))], [])


def _is_docstring(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


class _Import(NamedTuple):
    module: str
    level: int
    name: str | None  # None for a plain `import module`
    bound: str


def _blocks(tree: ast.Module) -> list[list[ast.stmt]]:
    """Every list of statements, breadth first. `ast.walk` would visit each expression too."""
    nodes: list[ast.AST] = [tree]
    blocks = []
    for node in nodes:
        for field in ("body", "handlers", "cases", "orelse", "finalbody"):
            children = getattr(node, field, [])
            nodes += children
            if field not in ("handlers", "cases"):
                blocks.append(children)
    return blocks


@cache
def _stripped(content: bytes) -> tuple[str, tuple[_Import, ...], tuple[str, ...]]:
    """The code with each import cut down to the name that it binds; the imports in order; DATA_FILES."""
    digest = hashlib.sha256(_READER + content).hexdigest()
    USED[digest] = REMEMBERED.get(digest) or _read_afresh(content)
    code, imports, data_files = USED[digest]
    return code, tuple(_Import(*one) for one in imports), tuple(data_files)


def _read_afresh(content: bytes) -> list[Any]:
    tree, imports = parse(content), []
    for block in _blocks(tree):
        statements, block[:] = [node for node in block if not _is_docstring(node)], []
        for importing, run in groupby(statements, lambda node: isinstance(node, ast.Import | ast.ImportFrom)):
            if not importing:
                block += run
                continue
            # Sorted by the bound name, since moving a module reorders its importers' lines.
            lines = cast(Iterable[ast.Import | ast.ImportFrom], run)
            found = sorted((one for node in lines for one in _imports_in(node)), key=lambda one: one.bound)
            block += [ast.Import([ast.alias(one.name or one.module, one.bound)]) for one in found]
            imports += found
    return [ast.unparse(tree), imports, _declared_data(tree)]


def _imports_in(node: ast.Import | ast.ImportFrom) -> list[_Import]:
    if isinstance(node, ast.Import):
        return [
            _Import(each.name, 0, None, each.asname or each.name.partition(".")[0]) for each in node.names
        ]
    return [
        _Import(node.module or "", node.level, each.name, each.asname or each.name) for each in node.names
    ]


def _declared_data(tree: ast.Module) -> tuple[str, ...]:
    for node in reversed(tree.body):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == "DATA_FILES":
                with suppress(ValueError, TypeError):
                    names = ast.literal_eval(node.value)
                    return (names,) if isinstance(names, str) else tuple(map(str, names))
    return ()


def _re_exports(path: Path) -> dict[str, _Import]:
    """By name, what a package of ours offers if its `__init__.py` only gathers its modules' names."""
    if path.name != "__init__.py" or not _is_ours(path):
        return {}
    code, imports, _ = _stripped(path.read_bytes())
    if all(line.startswith(("import ", "__all__ =")) for line in code.splitlines()):
        return {one.bound: one for one in imports}
    return {}


class Reader:
    """It looks at each file once in its life. To see an edit, make a new one."""

    def __init__(self) -> None:
        self.module = cache(self._module)
        self._re_exports, self._is_file = cache(_re_exports), cache(Path.is_file)

    def _files_behind(self, one: _Import, importer: Path, roots: tuple[Path, ...]) -> list[Path]:
        """One solver of a package counts with its own files, and not with those of all its solvers."""
        name = ".".join(filter(None, [one.module, one.name]))
        files = module_files(name, one.level, importer, roots, self._is_file)
        if files and one.name in self._re_exports(files[-1]):
            return self._files_behind(self._re_exports(files[-1])[one.name], files[-1], roots)
        return [file for file in files[:-1] if not self._re_exports(file)] + files[-1:]

    def _module(self, path: Path, roots: tuple[Path, ...]) -> Module:
        code, imports, data_files = _stripped(path.read_bytes())
        libraries, targets, runs = [], [], []
        for one in imports:
            files = self._files_behind(one, path, roots)
            libraries.append("" if files else one.module)
            counted = [file for file in files if not _is_plumbing(file)]
            targets += counted[-1:]
            runs += counted
        return Module(value_hash([code, libraries]) if code else "", tuple(targets), tuple(runs), data_files)
