"""What release dd3c178 stored still opens, and gives the answers that it gave.

`format-1.tar.xz` was written by that commit in /tmp/format1: a made-up table, a config, the example method,
the results folder, and in `answers/` what `otgm check --update`, `compare` and `match` made of it. The points
of `match` were chosen so that training changes the answer, and rounding on another CPU doesn't.
"""

from pathlib import Path

import pytest
from suite import overall, plan_of, run_here, snapshot, unpacked

from otgm import load_results
from otgm.cli import main
from otgm.config.layers import read_layer
from otgm.files import read_json, value_hash, write_json
from otgm.stored_runs.watching import listing


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpacked("format-1", tmp_path)


def test_check_passes(stored, capsys):
    assert main(["check", "results", "--reference", "answers/reference.csv"]) == 0
    assert "Passed: 16 scores" in capsys.readouterr().out


def test_compare_gives_the_stored_figures(stored, capsys):
    assert main(["compare", "otgm", "bbgm", "--results", "results"]) == 0
    texts = capsys.readouterr().out, (stored / "answers" / "compare.txt").read_text()
    found, figures = ([line.split()[:5] for line in text.splitlines()[:7]] for text in texts)
    assert found == figures  # up to the intervals, which are not stored


@pytest.mark.parametrize("method", ["otgm", "common", "bbgm", "attention"])
def test_match_gives_the_stored_matching(stored, method):
    words = "match images/0-06.png images/0-07.png --keypoints a.csv b.csv --run results --method"
    before = snapshot(stored / "results")
    assert main([*words.split(), f"{method}.py" if method == "attention" else method]) == 0
    assert snapshot(stored / "results") == before
    expected = (stored / "answers" / f"{method}.csv").read_text().splitlines()
    found = (stored / "matching.csv").read_text().splitlines()
    assert [line.split(",")[:6] for line in found] == [line.split(",") for line in expected]


def test_a_new_call_keeps_the_stored_rows_and_clean_leaves_their_runs(stored):
    before, runs = overall(stored / "results"), set(stored.glob("results/runs/*/*/run.json"))
    layer = read_layer(stored / "config.yaml") | {"out": "results"}
    layer["select"] |= {"methods": ["hungarian"]}
    run_here(layer, report=True)
    after = overall(stored / "results").query("method != 'hungarian'")
    assert after[before.columns].reset_index(drop=True).equals(before.reset_index(drop=True))
    assert after["remark"].str.contains("format 1").all()
    assert main(["clean", "results", "--delete"]) == 0
    assert all(path.exists() for path in runs)
    assert not plan_of(layer).unfinished


def test_load_results_gives_the_stored_scores(stored):
    results, key = load_results("results"), ["method", "seed"]
    written = overall(stored / "results").set_index(key)["accuracy"]
    assert results.cells.set_index(key)["accuracy"].to_dict() == pytest.approx(written.to_dict(), abs=1e-3)
    assert all((stored / image).is_file() for image in {*results.pairs["source"], *results.pairs["target"]})


def test_a_users_unchanged_method_is_reused_until_it_is_edited(stored):
    for path in stored.glob("results/runs/prepare/*/run.json"):  # as if the archive had kept every nanosecond
        record = read_json(path)
        for name in record["watched"]:
            ((_, size, time),) = listing(stored / Path(name).relative_to("/tmp/format1"))
            record["watched"][name] = value_hash([(name, size, time)])
        write_json(path, record)
    layer = read_layer(stored / "config.yaml")
    layer["select"]["methods"] = ["attention"]
    assert not plan_of(layer).unfinished
    assert not run_here(layer, report=True).unfinished
    with (stored / "attention.py").open("a") as stream:
        stream.write("EDITED = True\n")
    assert "train" in [step.stage for step in plan_of(layer).unfinished]
