"""A stored result is never lost, and never judged by the wrong files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import make_table, make_willow
from suite import ROOT, folders, overall, plan_of, problems, run_here, small

from otgm import load_results
from otgm.cli import main
from otgm.config.loading import load_config
from otgm.errors import OtgmError
from otgm.match import find_run, match_images
from otgm.stages import features
from otgm.stored_runs.stale_cells import stored_recipes
from otgm.tools.match import trained_runs
from otgm.tools.one_dataset import OneDataset
from otgm.workflow import result_files
from otgm.workflow.announcement import announcement

INFONCE = (ROOT / "baselines" / "infonce.py").read_text()
POINTS = [[20, 20], [60, 40], [40, 60]]


def layer_in(project, methods=("mine.py",), **settings):
    methods = [project / name if name.endswith(".py") else name for name in methods]
    return small(project / "out", project / "keypoints.csv", methods, **{"training": {"steps": 3}} | settings)


def weights_in(project):
    return sorted(path.parent.name for path in project.glob("out/runs/train/*/weights.safetensors"))


def edit(project, value=1):
    (project / "mine.py").write_text(f"{INFONCE}EDITED = {value}\n")


def clean(project):
    assert main(["clean", str(project / "out"), "--delete"]) == 0


def match_words(project, *more):
    pd.DataFrame(POINTS, columns=["x", "y"]).to_csv(project / "points.csv", index=False)
    images, points = [project / "images" / "0-00.png"] * 2, [project / "points.csv"] * 2
    words = ["match", *images, "--keypoints", *points, "--run", project / "out", "--out", project / "m.csv"]
    return list(map(str, [*words, *more]))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A project: data, a method of the user's, and its results. Tests work on copies."""
    folder = tmp_path_factory.mktemp("original")
    make_table(folder, classes=("=1+1",))
    (folder / "mine.py").write_text(INFONCE)
    run_here(layer_in(folder, ["mine.py", "hungarian"]), report=True)
    return folder


@pytest.fixture
def project(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "project", copy_function=shutil.copy))


def test_no_record_holds_a_path_of_the_project_or_a_built_in_methods_file(original):
    records = [path for path in original.glob("out/runs/**/*.json") if path.name != "places.json"]
    assert len(records) > 10
    assert not [
        path for path in records if str(original) in path.read_text() or str(ROOT) in path.read_text()
    ]
    assert [path.name for path in original.glob("out/runs/train/*/source/*")] == ["mine.py"]


def test_a_copy_is_judged_by_its_own_files(project, tmp_path):
    backup = Path(shutil.copytree(project, tmp_path / "backup"))
    edit(project)
    stale = {recipe.cell.method: recipe.cell.stale for recipe in stored_recipes(project / "out")}
    assert stale == {"mine": True, "hungarian": False}
    clean(backup)
    assert not plan_of(layer_in(backup)).unfinished
    (backup / "mine.py").unlink()
    assert not any(recipe.cell.stale for recipe in stored_recipes(backup / "out"))


def test_a_moved_project_is_checked_at_its_new_place(project):
    moved = project.rename(project.with_name("moved"))
    plan = plan_of(layer_in(moved, ["hungarian"]))
    assert not plan.unfinished and "stale" not in announcement(plan)
    assert [recipe.cell.remark for recipe in plan.earlier_recipes] == [""]
    shutil.copy(moved / "images" / "0-00.png", moved / "images" / "0-01.png")
    assert all(recipe.cell.stale for recipe in stored_recipes(moved / "out"))


def test_a_results_folder_that_is_moved_alone_still_finds_its_project(project, tmp_path):
    run_here(layer_in(project), report=True)
    archived = (project / "out").rename(tmp_path / "archived")
    edit(project)
    assert [recipe.cell.method for recipe in stored_recipes(archived) if recipe.cell.stale] == ["mine"]


def test_a_copy_reads_the_data_directory_that_was_copied_with_it(tmp_path):
    def layer(name, **settings):
        data = {"data_dir": str(tmp_path / name / "data"), "select": {"datasets": ["willow"]}}
        return small(tmp_path / name / "out", methods=["hungarian"], **data, **settings)

    make_willow(tmp_path / "one" / "data", classes=["Car"])
    run_here(layer("one"))
    (tmp_path / "one").rename(tmp_path / "two")
    assert not plan_of(layer("two")).unfinished
    assert not problems(run_here(layer("two", validation_fold=0)))


def test_validation_and_test_results_stand_side_by_side_and_share_their_features(
    project, monkeypatch, capsys
):
    before, trained = overall(project / "out"), find_run(project / "out", "mine")
    table = (project / "out" / "tables" / "overview.tex").read_text()
    monkeypatch.setattr(features, "load_backbone", None)
    assert not problems(run_here(layer_in(project, validation_fold=0), report=True))
    assert not problems(
        run_here(layer_in(project, validation_fold=[1, 2]) | {"out": str(project / "out/tuning")})
    )
    clean(project)
    after = overall(project / "out")
    assert after.query("split == 'test'").equals(before)
    assert after.query("split == 'validation'")["dataset"].tolist() == ["own fold 0"]
    assert (project / "out" / "tables" / "overview.tex").read_text() == table
    assert "VALIDATION" in (project / "out" / "tables" / "overview--validation.md").read_text()
    assert find_run(project / "out", "mine") == trained and trained.is_dir()
    assert main(match_words(project, "--method", project / "mine.py", "--dataset", "own fold 0")) == 0
    assert "with a validation fold held out" in capsys.readouterr().out


def test_features_taken_from_a_validation_fold_are_those_computed_afresh(original, project):
    shutil.rmtree(project / "out")
    run_here(layer_in(project, ["hungarian"], validation_fold=1), report=True)
    plan = run_here(layer_in(project, ["hungarian"]))
    (folder,) = [step.folder for step in plan.recipes[0].steps if step.stage == "features"]
    shared, fresh = (np.load(place / "out" / folder / "level-0.npy") for place in (project, original))
    assert np.allclose(shared, fresh, atol=1e-3)


def test_a_one_step_trial_neither_replaces_the_weights_of_match_nor_gets_them_cleaned(project, capsys):
    trained = find_run(project / "out", "mine")
    run_here(layer_in(project, training={"steps": 1}), report=True)
    clean(project)
    assert main(match_words(project, "--method", "mine", "--code", project / "mine.py")) == 0
    assert f"Weights: {trained} (mine, seed 0, 3 training steps)" in capsys.readouterr().out


def test_clean_keeps_what_waits_for_its_data_and_what_a_killed_call_left(project, capsys):
    run_here(layer_in(project, ["infonce"]))  # no report, as after SIGKILL
    checkpoint = project / "out" / "runs" / "train" / "own.otgm.seed0.0123" / "checkpoint.pt"
    checkpoint.parent.mkdir()
    checkpoint.touch()
    before = weights_in(project)
    (project / "images").rename(project / "away")
    assert problems(run_here(layer_in(project, ["hungarian"]), report=True))
    clean(project)
    assert "not known to be replaced" in capsys.readouterr().out
    assert weights_in(project) == before and checkpoint.exists()
    (project / "away").rename(project / "images")
    run_here(layer_in(project, ["hungarian"]), report=True)
    assert sorted(overall(project / "out")["method"]) == ["hungarian", "mine"]
    assert main(["clean", str(project / "out"), checkpoint.parent.name, "--delete"]) == 0
    assert not checkpoint.exists()


def test_clean_says_why_and_waits_for_the_replacement_to_succeed(project, capsys):
    old = find_run(project / "out", "mine")
    (project / "mine.py").write_text(INFONCE + "raise RuntimeError\n")
    run_here(layer_in(project), report=True)
    assert main(["clean", str(project / "out")]) == 0
    assert f"  runs/train/{old.name}\n" in capsys.readouterr().out.partition("Left alone")[2] + "\n"
    (project / "mine.py").write_text(INFONCE)
    run_here(layer_in(project), report=True)
    run_here(layer_in(project, training={"steps": 3, "batch": 4}), report=True)
    clean(project)
    assert "a later call replaced it (batch 8, now 4)" in capsys.readouterr().out
    assert not old.exists()


@pytest.mark.parametrize("changed", ["code", "data"])
def test_stale_seeds_of_two_versions_are_never_pooled(project, changed):
    def change(version):
        if changed == "code":
            edit(project, version)
        else:
            shutil.copy(project / "images" / "0-00.png", project / "images" / f"0-0{version}.png")

    run_here(layer_in(project, seeds=[0, 1, 2]), report=True)
    change(1)
    assert load_results(project / "out").cells.query("method == 'mine'")["seed"].tolist() == [0, 1, 2]
    run_here(layer_in(project, seeds=[1]), report=True)
    change(2)
    assert load_results(project / "out").cells.query("method == 'mine'")["seed"].tolist() == [1]


def test_stale_rows_fail_the_gate_and_write_no_reference(project, capsys):
    words = ["check", str(project / "out"), "--reference", str(project / "reference.csv")]
    assert main([*words, "--update"]) == main(words) == 0
    edit(project)
    assert main(words) == 1
    assert "stale (mine.py changed)" in capsys.readouterr().out
    assert main([*words, "--update"]) == 2
    assert main([*words, "--methods", "hungarian"]) == 0


def test_two_kinds_of_noise_are_neither_compared_nor_checked(project, capsys):
    for kind in ("displace", "swap"):
        noise = {"select": {"experiments": ["noise"]}, "experiments": {"noise": {"rates": [0.2]}}}
        run_here(
            layer_in(project, ["hungarian"], noise_kind=kind, **noise) | {"out": str(project / kind)},
            report=True,
        )
    assert main(["compare", str(project / "displace"), str(project / "swap")]) == 2
    assert "different kinds of noise (displace and swap)" in capsys.readouterr().err
    reference = ["--reference", str(project / "reference.csv")]
    assert main(["check", str(project / "displace"), *reference, "--update"]) == 0
    assert main(["check", str(project / "swap"), *reference]) == 1
    assert "another kind of noise (swap, not displace)" in capsys.readouterr().out


def test_a_class_named_like_a_formula_is_text_in_every_csv(original):
    for path in original.glob("out/**/*.csv"):
        assert not pd.read_csv(path, dtype=str).eq("=1+1").any(axis=None), path
    assert set(load_results(original / "out").pairs["category"]) == {"=1+1"}


def test_a_copied_run_runs_no_code_until_the_user_names_it(project, monkeypatch):
    monkeypatch.setattr(trained_runs, "_WRITING_A_RECORD", 1)  # this copy is only seconds younger
    (project / "mine.py").write_text(f"{INFONCE}open({str(project / 'ran')!r}, 'w').close()\n")
    pair = (project / "images" / "0-00.png", POINTS) * 2
    with pytest.raises(OtgmError, match="--code"):
        match_images(*pair, run=find_run(project / "out", "mine"))
    assert match_images(*pair, run=find_run(project / "out", "hungarian")).tolist() == [0, 1, 2]
    assert not (project / "ran").exists()
    with pytest.warns(UserWarning, match="mine.py changed"):
        match_images(*pair, run=find_run(project / "out", "mine"), code=project / "mine.py")
    assert (project / "ran").exists()


def test_an_edit_to_any_file_behind_the_report_renders_it_again(project, tmp_path, monkeypatch):
    package = Path(
        shutil.copytree(ROOT / "otgm", tmp_path / "otgm", ignore=shutil.ignore_patterns("__pycache__"))
    )
    monkeypatch.setattr(result_files, "PACKAGE", package)
    assert result_files.current_printout(run_here(layer_in(project), report=True))
    with (package / "escaping.py").open("a") as stream:
        stream.write("EDITED = True\n")
    plan = plan_of(layer_in(project))
    assert not (plan.unfinished or result_files.current_printout(plan))


def test_two_annotation_files_are_prepared_apart(original, table):
    def config(path):
        return load_config([{"datasets": {"table": {"table": str(path)}}, "select": {"datasets": ["table"]}}])

    first, second = (OneDataset(config(path), paired=True) for path in (original / "keypoints.csv", table))
    with first.locked(), second.locked():
        folders = first.prepared(), second.prepared()
        assert "1+1" in (folders[0] / "objects.csv").read_text()
        assert "kite" in (folders[1] / "objects.csv").read_text()


def test_a_removed_option_is_refused_with_the_upgrade_step(project):
    for method, option in (("otgm", "self_supervised"), ("asar", "authors_attack")):
        with pytest.raises(OtgmError, match=f"'{option}' of {method} is gone.*Delete"):
            folders(
                plan_of(layer_in(project, [method]) | {"methods": {method: {"options": {option: False}}}}), ""
            )
