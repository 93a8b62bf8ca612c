"""The key of a step's code: what its files do, not how they are written or where they lie."""

from functools import cache, partial
from pathlib import Path

from otgm.files import file_hash, value_hash
from otgm.shipped import PACKAGE
from otgm.stored_runs.imports import Module, Reader, package_file, search_path
from otgm.stored_runs.steps import Context
from otgm.stored_runs.watching import content_hash, listing_hash

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt")
_WEIGHT_SETTINGS = ("config.json", "preprocessor_config.json")
WEIGHTS_ENTRY = "the backbone's weights"


def closure(entry: Path, reader: Reader | None = None) -> dict[Path, Module]:
    """The file and all that it imports, however deep, plumbing and installed libraries aside."""
    reader = reader or Reader()
    roots, found, waiting = search_path(entry), {}, [entry]
    while waiting:
        path = waiting.pop()
        if path not in found:
            found[path] = reader.module(path, roots)
            waiting += found[path].runs
    return found


def name_in_key(path: Path, entry: Path) -> str:
    """The file's path as it is imported, which is the same on every machine."""
    for root in [PACKAGE.parent] if path.is_relative_to(PACKAGE) else search_path(entry):
        if path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    return path.as_posix()


def data_files(modules: dict[Path, Module]) -> list[Path]:
    return [(path.parent / name).resolve() for path, module in modules.items() for name in module.data_files]


@cache
def _content(path: Path, _listing: str) -> str:
    return content_hash(path)


def hashes_from(entry: Path, reader: Reader | None = None) -> dict[str, str]:
    """A hash for each file that `entry` runs or declares, by name. A module's is `<body>:<what it uses>`."""
    modules, hashes = closure(entry, reader), {}
    for path, module in modules.items():
        # An import counts by what it finds, so moving a module changes none of its importers.
        found = [modules[target].body for target in module.targets]
        data = [_content(file, listing_hash(file)) for file in data_files({path: module})]
        if module.body or path == entry:
            hashes[name_in_key(path, entry)] = f"{module.body}:{value_hash([found, data, path == entry])}"
    for path in data_files(modules):
        hashes[name_in_key(path, entry)] = _content(path, listing_hash(path))
    return hashes


def body_of(file_hash: str) -> str:
    return file_hash.partition(":")[0]


def key_of(hashes: dict[str, str]) -> str:
    return value_hash(sorted(set(hashes.values())))


@cache
def _weights_hash(path: Path, _listing: str) -> str:
    """A README beside the weights, their time and their place don't count."""
    files = [
        file for file in path.glob("*") if file.suffix in _WEIGHT_SUFFIXES or file.name in _WEIGHT_SETTINGS
    ]
    return value_hash([file_hash(file) for file in ([path] if path.is_file() else sorted(files))])


class Code:
    """Today's code. Each file is read once in this object's life."""

    def __init__(self) -> None:
        self._hashes_from = cache(partial(hashes_from, reader=Reader()))
        self.weights = cache(lambda path: _weights_hash(path, listing_hash(path)))
        self._keys: dict[tuple[object, ...], str] = {}

    def hashes(self, stage: str, context: Context) -> dict[str, str]:
        hashes = {WEIGHTS_ENTRY: self.weights(context.weights)} if context.weights else {}
        for entry in entry_files(stage, context):
            hashes |= self._hashes_from(entry)
        return dict(sorted(hashes.items()))

    def key(self, stage: str, context: Context) -> str:
        asked = stage, context.stage_file, context.loader, context.source, context.weights
        if asked not in self._keys:
            self._keys[asked] = key_of(self.hashes(stage, context))
        return self._keys[asked]


def entry_files(stage: str, context: Context) -> list[Path]:
    """The files that a step starts from: its stage's, its data set's and its method's."""
    files = [context.stage_file or package_file(f"otgm.stages.{stage}")]
    if context.loader:
        files.append(package_file(context.loader))
    if context.source:
        files.append(context.source)
    return files


def behaviour_hash(path: Path) -> str:
    """Of one file alone; empty if it is gone."""
    return Reader().module(path, ()).body if path.is_file() else ""


def differing(old: dict[str, str], new: dict[str, str]) -> str:
    """The files that differ between two sets of hashes, in words. A moved file is not among them."""
    bodies = set(map(body_of, old.values()))
    names = (
        [name for name, value in new.items() if body_of(value) not in bodies]
        or [name for name, value in new.items() if value not in old.values()]
        or [name for name, value in old.items() if value not in new.values()]
    )
    names.sort(key=lambda name: name.startswith("otgm/"))  # the user's own first
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
