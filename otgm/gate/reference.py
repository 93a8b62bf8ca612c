"""Reference files: a line for each score and seed, with the conditions under which it was made."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from otgm.data.user_csv import numbers_or_nan, parse_numbers, read_table
from otgm.errors import OtgmError
from otgm.escaping import csv_rows, from_csv_text
from otgm.evaluation.metrics import DIGITS
from otgm.files import write_text
from otgm.gate.findings import in_words
from otgm.gate.rule import lost_seeds
from otgm.gate.scores import CONDITIONS, Key, Scores, ScoresByKey, keys_of, scores_of
from otgm.gate.tolerances import ASSUMED_SPREAD, after_drift
from otgm.helpers import counted
from otgm.stored_runs import migrate

FORMAT = 3
WEAK = 10.0  # points; a tolerance above this lets most damage pass
_KEY_COLUMNS = ["format", *Key._fields]
_COLUMNS = [*_KEY_COLUMNS, "seed", "value", *CONDITIONS]


def _lines(path: Path) -> pd.DataFrame:
    """As text. Each line states its own format, since an update keeps the lines outside its part."""
    lines = read_table(path, _KEY_COLUMNS, [*_COLUMNS[len(_KEY_COLUMNS) :], *migrate.SUMMARY_COLUMNS])
    for line, number in zip(lines.index, parse_numbers(lines["format"].items(), path, "format"), strict=True):
        if number not in range(1, FORMAT + 1):
            raise OtgmError(
                f"{path}, line {line}: the format is {number:g}; this version reads 1 to {FORMAT}."
            )
    return lines.reindex(columns=[*_COLUMNS, *migrate.SUMMARY_COLUMNS], fill_value="")


def _summaries(lines: pd.DataFrame, path: Path, found: ScoresByKey) -> ScoresByKey:
    means, counts = (parse_numbers(lines[column].items(), path, column) for column in ("mean", "seeds"))
    deviations, scores = numbers_or_nan(lines, "deviation", path), {}
    for line, key, mean, count in zip(lines.index, keys_of(lines, path), means, counts, strict=True):
        if count < 1 or deviations[line] < 0:
            raise OtgmError(f"{path}, line {line}: seeds must be 1 or more, and deviation 0 or more.")
        if key in scores:
            raise OtgmError(f"{path}, line {line}: an earlier line has the same score.")
        run = found.get(key, Scores({})).by_seed
        values = migrate.values_by_seed(mean, deviations[line], int(count), run)
        scores[key] = Scores(values, lines["pairs_hash"][line].lower())
    return scores


def read_reference(path: Path, found: ScoresByKey) -> ScoresByKey:
    """`found` are the results, which lend their seeds to the lines that hold only a mean and a deviation."""
    lines = _lines(path)
    summed_up = (lines["seed"] == "") & (lines["mean"] != "")
    summaries, lines = lines[summed_up], lines[~summed_up]
    parse_numbers(lines["value"].items(), path, "value")  # results alone may hold NaN
    scores = scores_of(lines, "value", path) if len(lines) else {}
    for line, key in zip(lines.index, keys_of(lines, path), strict=True):
        if key not in scores:
            raise OtgmError(f"{path}, line {line}: {key.measure!r} is no measure of {key.experiment!r}.")
        if np.isnan(scores[key].mean):
            raise OtgmError(f"{path}, line {line}: this score lacks a seed that its other measures have.")
    return scores | _summaries(summaries, path, found)


def _write(path: Path, scores: ScoresByKey, kept: pd.DataFrame) -> None:
    """`kept` are lines of the file as it was."""
    lines: list[tuple[Key, list[object]]] = [
        (key, list(map(from_csv_text, line)))
        for key, line in zip(keys_of(kept, path), kept.to_numpy(), strict=True)
    ]
    for key, score in scores.items():
        conditions = [getattr(score, name) for name in CONDITIONS]
        for seed, value in score.by_seed.items():
            lines.append(
                (key, [FORMAT, *key, int(seed), round(float(value), DIGITS), *conditions, "", "", ""])
            )
    header = list(kept.columns) if (kept["mean"] != "").any() else _COLUMNS
    rows = [line[: len(header)] for _, line in sorted(lines, key=lambda each: each[0])]
    try:
        write_text(path, csv_rows([header, *rows]))
    except OSError as error:
        raise OtgmError(
            f"{path} cannot be written: {error.strerror}. Choose another with --reference."
        ) from error


def _scatter_warning(reference: ScoresByKey, new: ScoresByKey) -> list[str]:
    """Of the main scores alone, since a level of difficulty has few pairs and always scatters more."""
    tolerances, weak = after_drift(reference), []
    for key, score in new.items():
        scatters = len(score.values) > 1 and score.values.std(ddof=1) > ASSUMED_SPREAD
        if key.is_main and scatters and tolerances[key] > WEAK:
            weak.append(key)
    if not weak:
        return []
    worst = max(weak, key=tolerances.__getitem__)
    return [
        f"Warning: the seeds of {counted(len(weak), 'score')} scatter so widely that a drop of over "
        f"{WEAK:g} points could pass. The weakest is {in_words(worst)}: its seeds run from "
        f"{new[worst].values.min():.1f} to {new[worst].values.max():.1f}, and it could lose "
        f"{tolerances[worst]:.0f} points. Use more seeds or a longer training, or leave it out."
    ]


def update_reference(found: ScoresByKey, path: Path, selected: Callable[[Key], bool]) -> str:
    """Rewrite the selected part of the reference, keep the rest, and say where it will guard little."""
    for key, score in found.items():
        if math.isnan(score.mean):
            raise OtgmError(f"{path} was not updated: {in_words(key)} is not a number.")
    old, stored = {}, pd.DataFrame(columns=[*_COLUMNS, *migrate.SUMMARY_COLUMNS])
    try:
        if path.exists() and path.stat().st_size:
            old, stored = read_reference(path, {}), _lines(path)
    except OtgmError as error:  # it may be some other file, named by mistake
        raise OtgmError(f"{error} It was not updated; delete it to start a new reference.") from error
    kept = {key: score for key, score in old.items() if not selected(key)}
    _write(path, found, stored.loc[[key in kept for key in keys_of(stored, path)]])
    counts = {
        "Kept {:,} outside the chosen part.": len(kept),
        "Removed {:,} that these results lack.": len(old.keys() - kept.keys() - found.keys()),
        "With fewer seeds than other methods: {:,}. Did some of their runs fail?": len(lost_seeds(found, {})),
        "With one seed, and so no measured spread: {:,}. Three or more seeds are better.": sum(
            len(score.by_seed) == 1 for score in found.values()
        ),
    }
    notes = [note.format(count) for note, count in counts.items() if count]
    return "\n".join(
        [f"Wrote {counted(len(found), 'score')} to {path}.", *notes, *_scatter_warning(kept | found, found)]
    )
