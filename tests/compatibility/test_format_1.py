"""What release dd3c178 stored still opens, and gives the answers that it gave.

`format-1.tar.xz` was written by that commit in /tmp/format1: a made-up table, a config, the example method,
the results folder, and in `answers/` what `otgm check --update`, `compare` and `match` made of it. The points
of `match` were chosen so that training changes the answer, and rounding on another CPU doesn't.
"""

import tarfile
from pathlib import Path

import pytest
from suite import overall, plan_of, run_here

from otgm import load_results
from otgm.cli import main
from otgm.config.layers import read_layer


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for record in tmp_path.glob("results/runs/*/*/run.json"):
        record.write_text(record.read_text().replace("/tmp/format1/attention.py", f"{tmp_path}/attention.py"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_check_passes(stored, capsys):
    assert main(["check", "results", "--reference", "answers/reference.csv"]) == 0
    assert "Passed: 16 scores" in capsys.readouterr().out


def test_compare_gives_the_stored_figures(stored, capsys):
    assert main(["compare", "otgm", "bbgm", "--results", "results"]) == 0
    figures = (stored / "answers" / "compare.txt").read_text().splitlines()[:8]
    assert capsys.readouterr().out.splitlines()[:8] == figures


@pytest.mark.parametrize("method", ["otgm", "common", "bbgm", "attention"])
def test_match_gives_the_stored_matching(stored, method):
    words = "match images/0-06.png images/0-07.png --keypoints a.csv b.csv --run results --method"
    assert main([*words.split(), method]) == 0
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
