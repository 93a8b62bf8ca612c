"""What Snakemake's manual promises. A small matrix keeps the jobs free of PyTorch, and so quick."""

import shutil

import numpy as np
import pandas as pd
import pytest
from suite import ROOT, command, config_file

SNAKEFILE = ROOT / "Snakefile"
PAPER = f"""
configfile: "host.yaml"

module bench:
    snakefile: "{SNAKEFILE}"
    config: config["bench"]

use rule * from bench as bench_*

rule paper:
    input: "out/tables/ari.tex"
    output: "paper.tex"
    shell: "cp {{input}} {{output}}"
"""


def layer_with(*seeds):
    return {
        "out": "out",
        "seeds": list(seeds),
        "datasets": {"blobs": {"matrix": "blobs.npy", "labels": "labels.npy"}},
        "select": {"datasets": ["blobs"], "methods": ["spectral"], "experiments": ["ari"]},
    }


def snakemake(folder, *words, seeds=(0,)):
    config = config_file(folder, layer_with(*seeds))
    return command(*words, "-s", SNAKEFILE, "-c", 1, "--configfile", config, module="snakemake", cwd=folder)


def seeds_in(folder):
    return sorted(set(pd.read_csv(folder / "out" / "clustering.csv")["seed"]))


def finished_at(folder, stage):
    return [path.stat().st_mtime_ns for path in sorted(folder.glob(f"out/runs/{stage}/*/run.json"))]


def with_blobs(folder):
    labels = np.arange(40) % 2
    np.save(folder / "labels.npy", labels)
    np.save(folder / "blobs.npy", np.random.default_rng(0).normal(2 * labels[:, None], 1, (40, 3)))
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A folder after a call whose only target was one table. Tests leave it finished."""
    folder = with_blobs(tmp_path_factory.mktemp("finished"))
    done = snakemake(folder, "out/tables/ari.tex")
    assert done.returncode == 0, done.stderr
    return folder


def test_a_table_is_a_target_and_a_second_call_does_nothing(finished):
    assert "spectral" in (finished / "out/tables/ari.tex").read_text().lower()
    assert "Nothing to be done" in snakemake(finished, "out/report.html").stderr


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--dag", ["matrix", "cluster", "report", "->"]),
        ("--rulegraph", ["matrix", "cluster", "report", "->"]),
        ("--summary", ["out/clustering.csv", "out/report.html", "no update"]),
    ],
)
def test_a_finished_workflow_can_be_inspected(finished, flag, words):
    shown = snakemake(finished, flag).stdout
    assert all(word in shown for word in words), shown


def test_forcerun_repeats_a_rule_and_nothing_before_it(finished):
    matrix, cluster = finished_at(finished, "matrix"), finished_at(finished, "cluster")
    assert snakemake(finished, "--forcerun", "cluster").returncode == 0
    assert finished_at(finished, "matrix") == matrix
    assert finished_at(finished, "cluster") > cluster


@pytest.mark.parametrize("flags", [["--until", "matrix"], ["--touch"]])
def test_stopping_early_shows_no_table_as_current(finished, tmp_path, flags):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    done = snakemake(tmp_path, *flags, seeds=[0, 1])
    assert "Traceback" not in done.stderr
    assert "###" not in done.stdout
    assert len(finished_at(tmp_path, "cluster")) == 1
    shutil.rmtree(tmp_path / ".snakemake")
    assert snakemake(tmp_path, "out/clustering.csv", seeds=[0, 1]).returncode == 0
    assert seeds_in(tmp_path) == [0, 1]


def test_until_on_a_new_folder(tmp_path):
    done = snakemake(with_blobs(tmp_path), "--until", "matrix")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert (len(finished_at(tmp_path, "matrix")), finished_at(tmp_path, "cluster")) == (1, [])
    assert not (tmp_path / "out" / "tables").exists()


def test_a_failed_job_fails_and_is_retried(tmp_path):
    (with_blobs(tmp_path) / "blobs.npy").write_text("no array")
    done = snakemake(tmp_path, "--retries", 1)
    assert done.returncode == 1
    assert done.stderr.count("failed: matrix") == 2
    assert "not run" in (tmp_path / "out/tables/ari.md").read_text()


def test_a_users_rule_reads_a_table_of_the_module_and_is_rebuilt(tmp_path):
    (with_blobs(tmp_path) / "Snakefile").write_text(PAPER)
    for seeds, words in (([0], "One seed"), ([0, 1], "Seeds 0, 1")):
        config_file(tmp_path, {"bench": layer_with(*seeds)}).rename(tmp_path / "host.yaml")
        done = command("paper.tex", "-c", 1, module="snakemake", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert words in (tmp_path / "paper.tex").read_text()
