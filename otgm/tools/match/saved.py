"""`otgm save`: a trained matcher as one file, which `otgm match --model` reads without its results folder."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors.torch import load_file

from otgm.config.names import METHOD_SOURCES
from otgm.errors import OtgmError
from otgm.methods.rejection import Rejection
from otgm.stages.models import WEIGHTS
from otgm.stages.reject import stored_rejection
from otgm.stored_runs import migrate
from otgm.stored_runs.kept_source import edited_files
from otgm.stored_runs.places import is_built_in
from otgm.stored_runs.specs import TrainSpec
from otgm.tools.match.framing import Framing
from otgm.tools.match.model import Model, assembled
from otgm.tools.match.trained_runs import TrainedRun
from otgm.tools.model_files import reading_model, require_same_weights, weights_entry, write_model


def save_run(run: Path, file: Path) -> str:
    """Of a user's method it keeps the file's name and hashes, and never the code."""
    trained = TrainedRun.open(run)
    source, rejection = trained.source, stored_rejection(trained.rejection)
    framing = Framing.of(trained.prepared) if trained.prepared else None
    built_in = [name for name, path in METHOD_SOURCES.items() if path == source]
    content = {
        "spec": trained.spec.model_dump(mode="json"),
        "run_format": trained.record.format,
        "built_in": built_in[0] if built_in else None,
        "code": None if is_built_in(source) else {"file": source.name, "hashes": trained.record.code},
        "weights": weights_entry(trained.weights()),
        "rejection": rejection and asdict(rejection),
        "framing": framing and [each.tolist() for each in framing.objects],
    }
    write_model(file, "matcher", content, load_file(trained.folder / WEIGHTS))
    lines = [f"Saved {trained.description} as {file}."]
    if trained.recipe and trained.recipe.cell.stale:
        lines.append(f"The run is stale, as {trained.recipe.cell.problem}.")
    if not built_in:
        lines.append(f"The file holds no code: use it with --code {source.name}.")
    return "\n".join(lines)


def _method_file(content: dict, code: Path | None, file: Path) -> tuple[Path, list[str]]:
    if content["built_in"] and code is None:
        return METHOD_SOURCES[content["built_in"]], []
    if code is None:
        raise OtgmError(
            f"{file} needs the code of its method, {content['code']['file']}, and holds none. Name that file "
            "with --code (in Python, code=)."
        )
    if not code.is_file():
        raise OtgmError(f"The method file {code} does not exist.")
    edited = edited_files(code.resolve(), content["code"]["hashes"]) if content["code"] else []
    return code.resolve(), [f"{', '.join(edited)} changed since {file} was trained."] if edited else []


def load_saved(file: Path, weights: Path | None, code: Path | None) -> Model:
    with reading_model(file, "matcher") as (content, state):
        spec = TrainSpec(**content["spec"])
        source, notes = _method_file(content, code, file)
        require_same_weights(content["weights"], weights, file)
        encoder = migrate.encoder_for(content["run_format"], state)
        rejection = content["rejection"] and Rejection(**content["rejection"])
        framing = content["framing"] and Framing([np.array(each, np.float32) for each in content["framing"]])
    matcher, network = assembled(spec, source, weights, encoder, state, file)
    origin = f"{file} ({spec.method}, seed {spec.seed})"
    return Model(matcher, network, spec.finetune, rejection, tuple(notes), origin, framing)


def chosen_model(
    run: str | Path | None,
    file: str | Path | None,
    backbone: str,
    weights: str | Path | None,
    code: str | Path | None,
) -> Model:
    """From a training folder, a saved file, or else the untrained backbone."""
    if file is None:
        return Model.load(run, backbone, weights, code)
    if run is not None:
        raise OtgmError("Give either a run or a saved model, and not both.")
    return load_saved(Path(file), Path(weights) if weights else None, Path(code) if code else None)
