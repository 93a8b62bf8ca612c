"""Whole calls through Snakemake."""

import os
import pty
import shutil
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from made_up import make_spair, make_table, make_voc, make_willow
from suite import ROOT, command, config_file, overall, problems, run_before, run_here, small

BROKEN = """
import os, torch
from otgm.nn.contrastive import ContrastiveMatcher

class Broken(ContrastiveMatcher):
    def loss(self, batch, targets):
        return self.embed(batch)[0].sum() * {loss}

    def predict(self, batch):
        return super().predict(batch) * {answer}
"""


def test_native_layouts_go_through_and_a_missing_set_is_not_run(tmp_path):
    data, out = tmp_path / "données à moi", tmp_path / "it's $out; é"
    make_spair(data)
    make_voc(data)
    layer = small(out, data_dir=str(data), select={"datasets": ["spair71k", "voc", "cub"]})
    arguments = [
        "--snakefile",
        ROOT / "Snakefile",
        "--cores",
        2,
        "--configfile",
        config_file(tmp_path, layer),
    ]

    done = command(*arguments, module="snakemake", cwd=tmp_path)
    assert done.returncode == 1
    assert "Traceback" not in done.stdout + done.stderr
    assert all(word in done.stderr.partition("Not run:")[2] for word in ("CUB_200_2011.tgz", str(data)))
    assert overall(out)["dataset"].tolist() == ["spair71k", "voc"]
    assert overall(out)["accuracy"].min() > 60
    assert "not run" in done.stdout

    arguments += ["--config", "datasets=[spair71k,voc]"]
    done = command(*arguments, module="snakemake", cwd=tmp_path)
    assert (done.returncode, "0 jobs to do" in done.stderr, "cub" in done.stdout.lower()) == (0, True, False)
    shutil.rmtree(tmp_path / ".snakemake")
    assert "Nothing to be done" in command(*arguments, module="snakemake", cwd=tmp_path).stderr

    expected = (out / "matching.csv").read_bytes()
    shutil.rmtree(tmp_path / ".snakemake")
    shutil.rmtree(out / "runs" / "score")
    (out / "matching.csv").write_text("stale")
    assert command(*arguments, module="snakemake", cwd=tmp_path).returncode == 0
    assert (out / "matching.csv").read_bytes() == expected


def test_an_own_method_joins_the_finished_baselines(table, tmp_path):
    layer = small(tmp_path / "out", table, ["otgm", "hungarian"])
    run_here(layer, report=True)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs/train/*/*")}
    flags = ["--config", config_file(tmp_path, layer), "--methods", ROOT / "examples" / "attention.py"]
    assert command("run", *flags, "--dry-run", cwd=tmp_path).returncode == 0
    assert not list(tmp_path.glob("out/logs/*"))
    assert command("run", *flags, cwd=tmp_path).returncode == 0
    assert overall(tmp_path / "out")["method"].tolist() == ["otgm", "hungarian", "attention"]
    assert overall(tmp_path / "out")["accuracy"].iloc[-1] > 60
    assert before == {path: path.stat().st_mtime_ns for path in before}
    again = command("run", *flags, cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert (again.returncode, "Nothing to be done" in again.stderr, "attention" in again.stdout) == (
        0,
        True,
        True,
    )


def test_broken_plug_ins_fail_alone(table, tmp_path):
    faults = {
        "raises": ("{}['key']", 1, "raised KeyError"),
        "diverges": ("float('nan')", 1, "loss is nan"),
        "repeats": (1, 0, "non-matching"),
        "crashes": ("os._exit(9)", 1, "ended without a result"),
    }
    for name, (loss, answer, _) in faults.items():
        (tmp_path / f"{name}.py").write_text(BROKEN.format(loss=loss, answer=answer))
    run_here(small(tmp_path / "out", table, ["hungarian"]))
    methods = ["hungarian", *(f"{name}.py" for name in faults)]
    config = config_file(tmp_path, small("out", table, methods))
    done = command("run", "--config", config, cwd=tmp_path)
    assert done.returncode == 1
    assert "Traceback" not in done.stdout + done.stderr
    for line, (name, (*_, cause)) in zip(done.stderr.splitlines()[-4:], faults.items(), strict=True):
        assert line.startswith(f"- {name}: ") and cause in line
    assert overall(tmp_path / "out")["method"].tolist() == ["hungarian"]


def test_every_experiment_takes_odd_names_and_an_own_method(tmp_path):
    name = "a_b & <i>50% $(touch x)"
    table = make_table(tmp_path, classes=("=1+1", name))
    sweeps = {
        "noise": {"rates": [0, 0.3]},
        "beta": {"values": [0, 1], "rates": [0]},
        "ablation": {"rates": [0]},
    }
    settings = {"experiments": sweeps, "select": {"experiments": ["accuracy", *sweeps]}}
    layer = small(tmp_path / "out", table, [name], **settings) | {"methods": {name: {"source": "otgm"}}}
    run_before(layer, "train")
    done = command("run", "--config", config_file(tmp_path, layer), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    results = overall(tmp_path / "out")
    assert set(results["method"]) == {name}
    assert results["experiment"].value_counts().to_dict() == {
        "accuracy": 1,
        "noise": 2,
        "beta": 2,
        "ablation": 1,
    }
    assert not list(tmp_path.rglob("x"))


@pytest.mark.parametrize("content", [b"", b"<html>"])
def test_a_corrupt_image_is_named(tmp_path, content):
    make_willow(tmp_path)
    image = next(tmp_path.rglob("*.png"))
    image.write_bytes(content)
    plan = run_here(small(tmp_path / "out", data_dir=str(tmp_path), select={"datasets": ["willow"]}))
    (problem,) = problems(plan)
    assert f"{image} cannot be read" in problem


def test_a_terminal_gets_the_plan_progress_and_one_table_in_40_lines(table, tmp_path):
    sweep = {"select": {"experiments": ["accuracy", "noise"]}, "experiments": {"noise": {"rates": [0, 0.1]}}}
    layer = small(tmp_path / "out", table, ["hungarian"], **sweep)
    run_before(layer, "train")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 100))
    words = [sys.executable, "-m", "otgm", "run", "--config", config_file(tmp_path, layer)]
    shown = b""
    with subprocess.Popen(words, cwd=tmp_path, stdout=terminal, stderr=terminal), suppress(OSError):
        os.close(terminal)
        while part := os.read(screen, 4096):  # Linux ends this with an OSError
            shown += part
    text = shown.decode()
    assert "2 training runs of 20 steps" in text
    assert "stages" in text
    assert (text.count("###"), text.count("\n") <= 40) == (1, True)
    assert text.splitlines()[-1].endswith("out/report.html")
