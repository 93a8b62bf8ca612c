"""The committed run as a baseline. A small run, packed as the real one is, takes its place."""

import runpy
from pathlib import Path

import pandas as pd
import pytest
from made_up import make_table
from PIL import Image
from suite import ROOT, command, config_file, plan_of, run_here, small

import otgm
from otgm.cli import main
from otgm.errors import OtgmError
from otgm.gate.check import check
from otgm.stored_runs import committed
from otgm.tools.compare import compare
from otgm.workflow.result_files import refuse_before_work

pack = runpy.run_path(str(ROOT / "benchmarks" / "publish_run.py"))["pack"]
ATTENTION = ROOT / "examples" / "attention.py"
SELECTED = {"experiments": ["accuracy", "partial", "placement"]}


@pytest.fixture(scope="module")
def source(tmp_path_factory, table):
    out = tmp_path_factory.mktemp("source")
    methods = ["infonce", "hungarian", "mean-shape"]
    references = {"placement": {"references": [2]}}
    run_here(small(out, table, methods, seeds=[0, 1], select=SELECTED, experiments=references), report=True)
    pack(out, out / "committed.tar.xz")
    return out


@pytest.fixture
def stand_in(source, monkeypatch):
    caches = committed.committed_cells, committed._unpacked
    monkeypatch.setattr(committed, "ARCHIVE", source / "committed.tar.xz")
    monkeypatch.setattr("otgm.workflow.result_files.ARCHIVE", source / "committed.tar.xz")
    for each in caches:
        each.cache_clear()
    yield
    for each in caches:
        each.cache_clear()


def test_the_archive_gives_every_score_and_holds_no_label(source, stand_in):
    packed, whole = otgm.load_results("committed"), otgm.load_results(source)
    for name in ("cells", "pairs", "placement"):
        assert len(getattr(whole, name))
        pd.testing.assert_frame_equal(getattr(packed, name), getattr(whole, name), atol=1e-4)
    files = {path.name for path in committed.committed_folder().rglob("*")}
    assert not files & {"annotations.csv", "crops.npy", "train.npz", "weights.safetensors", "0.png"}
    for record in committed.committed_folder().rglob("*.json"):
        assert str(source.parent) not in record.read_text()


def test_committed_rows_join_the_tables_untrained_and_marked(tmp_path, table, source, stand_in):
    layer = small(tmp_path, table, [ATTENTION, "infonce"], baselines="Committed")
    assert {recipe.cell.method for recipe in run_here(layer, report=True).recipes} == {"attention"}
    rows = pd.read_csv(tmp_path / "tables" / "overview.csv")
    assert rows[["method", "origin"]].to_numpy().tolist() == [
        ["infonce", "committed run"],
        ["attention", "this run"],
    ]
    theirs = pd.read_csv(source / "tables" / "overview.csv").set_index("method")
    assert rows["value"][0] == theirs["value"]["infonce"]
    latex = (tmp_path / "tables" / "overview.tex").read_text()
    assert "InfoNCE{*} &" in latex and "{*} Not trained here" in latex
    assert set(pd.read_csv(tmp_path / "matching.csv")["method"]) == {"attention"}

    run_here(small(tmp_path, table, [ATTENTION], baselines="committed"), report=True)
    assert list(pd.read_csv(tmp_path / "tables" / "overview.csv")["method"]) == [
        "hungarian",
        "infonce",
        "attention",
    ]
    verdicts = [
        compare(f"{tmp_path}:attention", f"{other}:infonce", tmp_path, None)
        for other in ("committed", source)
    ]
    assert verdicts[0] == verdicts[1].replace(str(source) + ":", "committed:")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"training": {"steps": 7}}, "the budget is 7 steps of 8 pairs at width 16, not 20 steps"),
        ({"backbone": {"resolution": 64}}, "the backbone is tiny random network at 64 pixels"),
        ({"validation_fold": 0}, "validation fold 0"),
        ({"select": {"datasets": ["warps"]}}, "Its data sets are own"),
    ],
)
def test_other_settings_are_refused_before_any_work(tmp_path, table, stand_in, change, cause):
    with pytest.raises(OtgmError, match=cause):
        refuse_before_work(plan_of(small(tmp_path, table, [ATTENTION], baselines="committed", **change)))


def _move_a_training_point(table):
    lines = pd.read_csv(table)
    lines.loc[(lines["split"] == "train").idxmax(), "x"] += 1
    lines.to_csv(table, index=False)


def _blacken_an_image(table):
    path = table.parent / pd.read_csv(table)["image"][0]
    Image.new("RGB", Image.open(path).size).save(path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [(_move_a_training_point, "training annotations differ"), (_blacken_an_image, "images differ")],
)
def test_other_data_are_refused_before_any_training(tmp_path, stand_in, capsys, edit, cause):
    edit(table := make_table(tmp_path))
    layer = small(tmp_path / "out", table, [ATTENTION], baselines="committed")
    assert main(["run", "--config", str(config_file(tmp_path, layer))]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out" / "runs" / "train").exists()

    run_here(small(tmp_path / "out", table, ["hungarian"]), report=True)
    with pytest.raises(OtgmError, match=cause):
        compare("committed:infonce", "hungarian", tmp_path / "out", None)


def test_the_shipped_run_keeps_to_the_shipped_reference(tmp_path):
    assert check(Path("committed"), None, False, experiments=["accuracy", "placement", "ari"])[0]
    ended = command(
        "compare", "committed:otgm-fused", "committed:hungarian", "--dataset", "lsp", cwd=tmp_path
    )
    assert "committed:otgm-fused is better" in ended.stdout
