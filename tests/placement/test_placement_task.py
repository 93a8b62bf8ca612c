import numpy as np
import pandas as pd
import pytest
from leaf_files import write_leaves
from suite import ROOT, problems, run_here, small

from otgm import load_results
from otgm.cli import main
from otgm.data.landmarks import LandmarkSet

METHODS = ["otgm-place", "mean-shape", "nearest", "dlib", ROOT / "examples" / "place_by_template.py"]


def layer(out, table, methods, references=(1, 3), **settings):
    experiment = {"placement": {"references": list(references), "variants": []}}
    return small(
        out, table, methods, select={"experiments": ["placement"]}, experiments=experiment, **settings
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placement")
    write_leaves(folder, 10, 10)
    config = layer(folder / "out", folder / "labels.csv", METHODS)
    config["methods"] = {"dlib": {"options": {"trees": 20, "samples": 100}}}
    assert not problems(run_here(config, report=True))
    return folder


def test_scores_are_those_of_the_protocol(project):
    points = pd.read_csv(project / "labels.csv")[["x", "y"]].to_numpy().reshape(10, 11, 2)
    references = np.random.default_rng(0).permutation(6)[:3]
    errors = np.linalg.norm(points[6:] - points[references].mean(0), axis=2)
    radius = 0.05 * np.ptp(points[6:], axis=1).max(1, keepdims=True)
    scores = load_results(project / "out").placement.query("group == 'all' and references == 3")
    scores = scores.set_index("method")
    expected = [errors.mean(), np.median(errors), 100 * (errors <= radius).mean()]
    assert scores.loc["mean-shape", ["mean_error", "median_error", "pck"]].tolist() == pytest.approx(
        expected, abs=1e-3
    )
    assert scores["median_error"].idxmin() == "otgm-place"
    assert (scores.loc[["dlib", "place_by_template"], "median_error"] < np.median(errors)).all()


def test_it_has_a_table_a_figure_and_a_comparison(project, capsys):
    out = project / "out"
    assert "otgm-place is the otgm suite's addition" in (out / "tables" / "placement.md").read_text()
    assert (out / "figures" / "placement.pdf").read_bytes().startswith(b"%PDF")
    assert main(["compare", "otgm-place", "mean-shape", "--results", str(out), "--metric", "pck"]) == 0
    assert "otgm-place is better" in capsys.readouterr().out


def test_the_gate_sees_a_small_error_grow(project, tmp_path):
    out, reference = tmp_path / "out", ["--reference", str(tmp_path / "reference.csv")]
    config = layer(out, project / "labels.csv", ["otgm-place"], [3])
    run_here(config, report=True)
    assert main(["check", str(out), *reference, "--update"]) == main(["check", str(out), *reference]) == 0
    run_here(config | {"methods": {"otgm-place": {"options": {"zoom": False}}}}, report=True)
    assert main(["check", str(out), *reference]) == 1


def test_a_validation_fold_holds_no_test_image(project, tmp_path):
    run_here(layer(tmp_path, project / "labels.csv", ["mean-shape"], validation_fold=0))
    (folder,) = (tmp_path / "runs" / "landmarks").glob("own.*[0-9a-f]")
    assert sorted(LandmarkSet.load(folder).images) == [f"images/leaf{number}.png" for number in range(6)]


def test_a_wrong_answer_is_named(project, tmp_path):
    source = (ROOT / "baselines" / "mean_shape.py").read_text()
    (tmp_path / "mine.py").write_text(source[: source.rindex("return")] + "return np.zeros((2, 2)), None\n")
    (problem,) = problems(run_here(layer(tmp_path / "out", project / "labels.csv", [tmp_path / "mine.py"])))
    assert "finite points of shape (11, 2)" in problem
