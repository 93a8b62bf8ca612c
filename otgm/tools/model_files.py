"""A model as one file: tensors in safetensors, and the rest as JSON in its header. It can hold no code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from otgm.errors import OtgmError
from otgm.files import replacing
from otgm.stored_runs.keys import Code

VERSION = 1
_COMMANDS = {"placer": "otgm place --model", "matcher": "otgm match --model"}  # by kind


def _header(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except SafetensorError:
        return {}


def require_free(path: Path) -> None:
    """Only an earlier model may be replaced."""
    if path.is_dir():
        raise OtgmError(f"{path} is a folder. Name a file for the model, such as model.safetensors.")
    if path.is_file() and path.stat().st_size and "otgm" not in _header(path):
        raise OtgmError(
            f"{path} exists and is no model of otgm, so it is not overwritten. Choose another name."
        )


def write_model(path: Path, kind: str, content: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    require_free(path)
    header = {"otgm": kind, "version": str(VERSION), "content": json.dumps(content)}
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors makes files that only their owner can read
        save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, partial, header)
        partial.chmod(mode)


@contextmanager
def reading_model(path: Path, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """Its content and tensors. If the block finds a part missing or misshapen, the file is called damaged."""
    if not path.is_file():
        raise OtgmError(f"The model {path} does not exist.")
    header = _header(path)
    if header.get("otgm") not in _COMMANDS:
        raise OtgmError(f"{path} is no model of otgm, or is cut short.")
    if header["otgm"] != kind:
        raise OtgmError(
            f"{path} holds a {header['otgm']}, and not a {kind}. Use it with `{_COMMANDS[header['otgm']]}`."
        )
    if header.get("version") != str(VERSION):
        raise OtgmError(
            f"{path} has version {header.get('version')}, and this otgm reads {VERSION}. Upgrade it."
        )
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        yield json.loads(header["content"]), tensors
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise OtgmError(f"The model {path} is damaged ({type(error).__name__}: {error!s:.200}).") from None


def weights_entry(weights: Path | None) -> dict[str, str] | None:
    """What a model notes of a backbone that was read from the disk, and not from the hub."""
    return {"name": weights.name, "hash": Code().weights(weights)} if weights else None


def require_same_weights(entry: dict[str, str] | None, weights: Path | None, model: Path) -> None:
    """A model fits only the backbone that it learned on."""
    if entry and (weights is None or Code().weights(weights) != entry["hash"]):
        raise OtgmError(
            f"{model} learned on the backbone's weights in {entry['name']}. Name these, unchanged, with "
            "--weights (in Python, weights=)."
        )
