"""Find a data set's folder, or make it from archives that are at hand or downloaded."""

import hashlib
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from otgm.datasets.sources import Remote, Source
from otgm.errors import OtgmError
from otgm.files import file_hash, write_json
from otgm.locks import locked

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class _Unavailable(Exception):
    """Why a set cannot be had; `obtain` adds the remedy."""


def obtain(
    source: Source, data_dir: Path, spare_dir: Path, download: bool, mirrors: list[str] | None
) -> Path:
    """The set's folder. It is made in `data_dir`, or in `spare_dir` where the first is read-only."""
    places = (data_dir, spare_dir)
    found = _existing(source, places)
    if found:
        return found
    if source.by_hand:
        raise OtgmError(
            f"{source.folder} is not in the data directory, and must be fetched by hand. {source.by_hand} "
            f"and put them in {data_dir / source.folder}."
        )
    if mirrors is not None:
        bases = tuple(base.rstrip("/") + "/" for base in mirrors)
        source = replace(source, files=tuple(replace(remote, bases=bases) for remote in source.files))
    at_hand = _at_hand(source, places)
    try:
        if not download and len(at_hand) < len(source.files):
            raise _Unavailable("it is not in the data directory, and downloads are off")
        home = data_dir if _writable(data_dir) else spare_dir
        home.mkdir(parents=True, exist_ok=True)
        with locked(home / source.folder, f"the download of {source.folder}"):
            return _existing(source, places) or _build(source, at_hand, home)
    except (_Unavailable, OSError) as error:
        raise OtgmError(f"{source.folder} cannot be had: {error}. {_remedy(source, data_dir)}") from None


def _existing(source: Source, places: tuple[Path, ...]) -> Path | None:
    folders = (place / source.folder for place in places)
    return next((folder for folder in folders if folder.is_dir() and any(folder.iterdir())), None)


def _has_archives(source: Source) -> bool:
    return any(remote.is_archive for remote in source.files)


def _at_hand(source: Source, places: tuple[Path, ...]) -> dict[str, Path]:
    if not _has_archives(source):  # MNIST and Fashion-MNIST share their file names, so only a folder tells
        return {}
    paths = (place / remote.name for place in reversed(places) for remote in source.files)
    return {path.name: path for path in paths if path.is_file()}


def _writable(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


def _remedy(source: Source, data_dir: Path) -> str:
    named = [
        f"{remote.name} (from {remote.address(remote.bases[0])})" if remote.bases else remote.name
        for remote in source.files
    ]
    files = " and ".join(named) if len(named) <= 4 else f"its {len(named)} files, such as {named[0]},"
    if _has_archives(source):
        return f"Put {files} in {data_dir}, or the unpacked folder at {data_dir / source.folder}."
    return f"Put {files} in {data_dir / source.folder}."


def _build(source: Source, at_hand: dict[str, Path], home: Path) -> Path:
    """Assemble the folder out of sight and rename it. Downloads, even half ones, outlive a failure."""
    work = home / f".{source.folder}.partial"
    staging = work / "unpacked"
    shutil.rmtree(staging, ignore_errors=True)  # left by a killed run
    staging.mkdir(parents=True)
    try:
        hashes = {}
        for remote in source.files:
            path = at_hand.get(remote.name)
            if path:
                try:
                    _unpack(remote, path, staging, source, check=False)
                except _DAMAGED as error:
                    raise _Unavailable(f"{path} cannot be unpacked ({error})") from None
            else:
                path = _download(source, remote, work, staging)
            hashes[remote.name] = file_hash(path)
        root = _root(source, staging)
        absent = [pattern for pattern in source.counts if not any(root.glob(pattern))]
        if absent:
            raise _Unavailable(f"no file like {absent[0]} came out of {', '.join(hashes)}")
        write_json(root / "sha256.json", hashes)
        root.replace(home / source.folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    shutil.rmtree(work)
    return home / source.folder


def _root(source: Source, staging: Path) -> Path:
    """Most archives hold the set's folder, and the others its contents."""
    return staging / source.folder if (staging / source.folder).is_dir() else staging


def _download(source: Source, remote: Remote, work: Path, staging: Path) -> Path:
    """Download and unpack one file, from the first address that gives a sound one."""
    import pooch  # slow to import, and seldom needed

    from otgm.datasets.transfer import transfer

    def downloader(url: str, path: str, _: object) -> None:
        transfer(url, Path(path))

    pooch.get_logger().setLevel("WARNING")
    (work / remote.name).parent.mkdir(parents=True, exist_ok=True)
    failures = []
    for base in remote.bases:
        try:
            pooch.retrieve(remote.address(base), remote.checksum, remote.name, work, downloader=downloader)
            _unpack(remote, work / remote.name, staging, source, check=remote.checksum is None)
            return work / remote.name
        except _DAMAGED as error:
            (work / remote.name).unlink(missing_ok=True)
            failures.append(f"{remote.address(base)}: {str(error).partition('. ')[0]}")
    raise _Unavailable("; ".join(failures) or f"no address is given for {remote.name}")


def _unpack(remote: Remote, path: Path, staging: Path, source: Source, check: bool) -> None:
    """Add a file's contents to `staging`: all of them, once they are safe and pass the check, or none."""
    if not remote.is_archive:
        (staging / remote.name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, staging / remote.name)
        return
    trial = staging / ".trial"
    try:
        _extract(path, trial)
        if check:
            _check(source, _root(source, trial))
        for entry in trial.iterdir():
            entry.replace(staging / entry.name)
    finally:
        shutil.rmtree(trial, ignore_errors=True)


def _check(source: Source, folder: Path) -> None:
    """What stands in for a checksum, where none is published."""
    for pattern, expected in source.counts.items():
        found = sum(1 for _ in folder.glob(pattern))
        if found < expected:
            raise ValueError(f"it holds {found} files like {pattern}, not {expected}")
    if source.content and content_hash(folder, source.counts) != source.content:
        raise ValueError("its images or annotations differ from those that otgm's results were made with")


def content_hash(folder: Path, patterns: Iterable[str]) -> str:
    """Of the paths and bytes of the matching files, so that it holds however they were packed."""
    lines = []
    for pattern in patterns:
        for path in folder.glob(pattern):
            if not path.name.startswith("."):  # macOS adds its own
                lines.append(f"{path.relative_to(folder).as_posix()} {file_hash(path)}\n")
    return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest()


def _extract(path: Path, folder: Path) -> None:
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            tar.extractall(folder, filter="data")  # refuses paths and links that lead outside
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if not (folder / name).resolve().is_relative_to(folder.resolve()):
                    raise ValueError(f"{name!r} would be extracted outside the destination")
            archive.extractall(folder)
    else:
        raise ValueError("it is not a whole zip or tar archive")
