"""After any fault, the next call ends with the numbers of an undisturbed one."""

import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from made_up import make_willow
from suite import command, config_file, run_here, small

STAGES = ("fetch", "prepare", "features", "noise", "train", "predict", "score")
MOMENTS = [
    "*/data/WILLOW-ObjectClass",
    *(f"*/runs/{stage}/*/run.json" for stage in STAGES),
    "*/checkpoint.pt",
    "*/report.html",
]
# Python imports this in every process of a call. Once for each moment, it kills them all just before that
# file would appear; for the checkpoint, before the eighth.
KILLER = f"""
import fnmatch, os, pathlib, signal, sys

def watch(event, arguments, seen=[]):
    for number, moment in enumerate({MOMENTS} if event == "os.rename" else []):
        mark = pathlib.Path(__file__).with_name(f"killed-{{number}}")
        if fnmatch.fnmatch(str(arguments[1]), moment) and not mark.exists():
            seen.append(moment)
            if seen.count(moment) == (8 if "checkpoint" in moment else 1):
                mark.touch()
                os.killpg(0, signal.SIGKILL)

sys.addaudithook(watch)
"""


def layer_for(out, data):
    settings = {"data_dir": str(data), "checkpoint_seconds": 0, "select": {"datasets": ["willow"]}}
    return small(out, methods=["otgm"], **settings)


def outcome(out):
    (weights,) = out.glob("runs/train/*/weights.safetensors")
    return weights.read_bytes(), (out / "matching.csv").read_bytes()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    make_willow(folder)
    run_here(layer_for(folder / "out", folder), report=True)
    shutil.make_archive(folder / "WILLOW-ObjectClass_dataset", "zip", folder, "WILLOW-ObjectClass")
    return folder


@pytest.fixture
def data(undisturbed, tmp_path):
    """A data directory that holds the archive alone."""
    (tmp_path / "data").mkdir()
    shutil.copy(undisturbed / "WILLOW-ObjectClass_dataset.zip", tmp_path / "data")
    return tmp_path / "data"


def test_sigkill_during_each_stage(undisturbed, data, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(KILLER)
    config = config_file(tmp_path, layer_for("out", data))
    for _ in MOMENTS:
        env = {"PYTHONPATH": str(tmp_path)}
        killed = command(
            "run", "--config", config, "--cores", 1, cwd=tmp_path, env=env, start_new_session=True
        )
        assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert command("run", "--config", config, cwd=tmp_path).returncode == 0
    assert outcome(tmp_path / "out") == outcome(undisturbed / "out")
    assert any("Resuming after step 7" in log.read_text() for log in tmp_path.glob("out/logs/*/train/*.log"))


def test_a_full_disk(undisturbed, data, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    config = config_file(tmp_path, layer_for("out", data))
    failed = command("run", "--config", config, cwd=tmp_path, preexec_fn=no_room)
    assert failed.returncode == 1
    assert "Traceback" not in failed.stdout + failed.stderr
    assert "File too large" in failed.stderr.splitlines()[-1]
    assert command("run", "--config", config, cwd=tmp_path).returncode == 0
    assert outcome(tmp_path / "out") == outcome(undisturbed / "out")


def test_calls_that_share_a_data_directory_or_their_results(undisturbed, data, tmp_path):
    config, outs = config_file(tmp_path, layer_for("out", data)), ["one", "two", "two"]
    with ThreadPoolExecutor(3) as pool:
        calls = list(
            pool.map(lambda out: command("run", "--config", config, "--out", out, cwd=tmp_path), outs)
        )
    assert [call.returncode for call in calls] == [0, 0, 0], [call.stderr for call in calls]
    assert outcome(tmp_path / "one") == outcome(tmp_path / "two") == outcome(undisturbed / "out")
