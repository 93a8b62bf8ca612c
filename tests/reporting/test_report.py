import io
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from made_up_runs import MadeUpRuns
from PIL import Image
from sklearn.metrics import roc_auc_score

from otgm.tasks.matching.drawn_matches import chosen_pairs
from otgm.tasks.matching.tables.diagnostics import auroc


@pytest.fixture
def runs(tmp_path):
    return MadeUpRuns(tmp_path)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Every experiment, with VOC and MNIST's gwdr not run."""
    runs = MadeUpRuns(tmp_path_factory.mktemp("whole"))
    runs.dataset("willow", classes=["Car", "Duck"], dropped={"too few keypoints": 1})
    runs.dataset("spair71k", groupings=["scale", "occlusion"], difficulty="viewpoint")
    for dataset in ("willow", "spair71k"):
        runs.matching(dataset, "otgm", 0.95)
        runs.matching(dataset, "asar", 0.5)
    runs.matching("voc", "otgm", problem=f"put the archive in {runs.out}/data")
    for method, embeds in (("otgm-trust", True), ("bbgm", False)):
        runs.matching("willow", method, experiment="noise")
        diagnosis = runs.diagnosis("willow", trust=True) if embeds else {}
        runs.matching("willow", method, 0.7, experiment="noise", noise=0.3, diagnosis=diagnosis)
    for beta, accuracy in ((0.0, 0.5), (0.3, 0.9)):
        runs.matching("voc", "otgm", experiment="beta", beta=beta, problem="no data")
        runs.matching("willow", "otgm", accuracy, experiment="beta", beta=beta, noise=0.3)
    for variant in ("", "no denoiser", "λ = 0"):
        runs.matching("willow", "otgm", experiment="ablation", variant=variant, noise=0.3)
    runs.clustering("ari", "mnist", "kmeans", {("heat", 10, "ari"): 84.9, ("none", 10, "ari"): 38})
    runs.clustering("ari", "mnist", "srgwb", {("heat", 10, "ari"): 85, ("mds", 10, "ari"): 30})
    runs.clustering("ari", "mnist", "srgwi", {("mds", 10, "ari"): 22})
    runs.clustering("ari", "coil-20", "srgwi", {}, problem="no data")
    for method, value in (("gwdr", 70), ("cluster-then-embed", 60)):
        scores = {("entropic", n, m): value + n / 10 for n in (10, 50) for m in ("homogeneity", "nmi", "ari")}
        runs.clustering("gwdr", "coil-20", method, scores)
    runs.clustering("gwdr", "mnist", "gwdr", {}, problem="no data")
    runs.facts = runs.report()
    return runs


def test_it_lists_exactly_the_files_that_it_wrote(whole):
    found = {p.relative_to(whole.out).as_posix() for p in whole.out.rglob("*") if p.is_file()}
    assert set(whole.facts["files"]) == {name for name in found if not name.startswith("runs/")}


def test_the_contract_columns_are_a_unique_key(whole):
    matching, clustering = (pd.read_csv(whole.out / name) for name in ("matching.csv", "clustering.csv"))
    assert ",".join(matching.columns[:9]) == "experiment,dataset,method,noise,beta,seed,group,accuracy,pairs"
    assert ",".join(clustering.columns[:8]) == "experiment,dataset,method,affinity,n,seed,metric,value"
    assert not matching.duplicated(list(matching.columns[:7])).any()
    assert "otgm (no denoiser)" in set(matching["method"])
    assert "voc" not in set(matching["dataset"])


@pytest.mark.parametrize(
    ("averaging", "cat", "dog"), [("pairs", (100 + 25 + 50) / 3, 100 / 3), ("keypoints", 50, 20)]
)
def test_classes_average_by_their_protocol_and_count_equally(runs, averaging, cat, dog):
    runs.dataset("d", images=3, keypoints=[2, 4, 4], averaging=averaging)
    runs.matching("d", "otgm", seeds=[0], correct=[2, 1, 2, 2, 0, 0])
    runs.report()
    accuracy = pd.read_csv(runs.out / "matching.csv").set_index("group")["accuracy"].to_dict()
    expected = {"cat": cat, "dog": dog, "all": (cat + dog) / 2, "easy": 100, "medium": 12.5, "hard": 25}
    assert accuracy == pytest.approx(expected, abs=1e-3)


def test_a_group_averages_over_the_classes_present_in_it(runs):
    runs.dataset("d", classes=["a", "b", "c", "hard"], images=2)
    runs.matching("d", "otgm", seeds=[0], correct=[6, 3, 6, 0])
    runs.report()
    accuracy = pd.read_csv(runs.out / "matching.csv").set_index("group")["accuracy"]
    assert accuracy[["easy", "medium", "hard", "hard (class)"]].tolist() == [50, 50, 100, 0]


def test_tables_show_the_mean_and_deviation_of_the_seeds(whole):
    seeds = pd.read_csv(whole.out / "matching.csv").query("dataset == 'spair71k' and group == 'hard'")
    best, other = (seeds[seeds["method"] == method]["accuracy"] for method in ("otgm", "asar"))
    text = whole.text("tables/difficulty-spair71k.md")
    assert f"**{best.mean():.1f} ± {best.std():.1f}**" in text
    assert f" {other.mean():.1f} ± {other.std():.1f} " in text


def test_published_rows_stand_apart_and_name_their_sources(whole):
    assert whole.table("difficulty-spair71k")["OTGM (1)", "Hard"]["value"] == "78.0"
    ours, published = whole.text("tables/accuracy-willow.md").split("Published, not run here")
    assert "99.1" in published and "VGG16" not in ours and "**" not in published
    assert "ASAR (trained on VOC only) (4)‡" in published and "‡ From a secondary source" in published
    assert whole.table("running-time")["voc", "OTGM (1)", "Training (s)"]["value"] == "14400"
    assert whole.table("running-time")["willow", "otgm", "Training (s)"]["value"] == "13.0"


def test_notes_give_budget_drops_and_caveats_for_the_methods_shown(whole):
    text = whole.text("tables/difficulty-willow.md")
    for words in (
        "30 steps of 8 pairs at width 16",
        "too few keypoints: 1",
        "reconstruction",
        "keypoints only",
        "derived",
    ):
        assert words in text
    assert "QAP" not in text and "our addition" not in text
    assert "own QAP solver" in whole.text("tables/noise-willow.tex")
    assert "the otgm suite's addition" in whole.text("tables/trust.md")
    assert "derived" not in whole.text("tables/difficulty-spair71k.md")


def test_beta_is_ranked_along_a_row_and_the_paper_stays_beside_voc(whole):
    table = whole.table("beta")
    assert table["willow", "otgm", "0.3", "β = 0.3"]["remarks"] == "best"
    assert table["voc", "otgm", "0", "β = 0.3"]["remarks"] == "not run"
    assert table["voc", "OTGM (1)", "0", "β = 0.3"]["value"] == "83.8"


def test_clustering_tables_print_the_difference_from_the_poster(whole):
    table = whole.table("ari")
    ours = [key[:2] for key, entry in table.items() if key[2] == "mnist" and entry["origin"] == "this run"]
    assert [" ".join(key) for key in ours] == [
        "srgwi mds",
        "srgwb mds",
        "kmeans none",
        "srgwb heat",
        "kmeans heat",
    ]
    difference = float(table["srgwi", "mds", "mnist"]["value"]) - 29.7
    assert f"srgwi: mnist {difference:+.1f} (1.9)" in whole.text("tables/ari.md")
    assert table["srgwi", "mds", "coil-20"]["remarks"] == "not run"
    assert table["kmeans", "heat", "mnist"]["remarks"].startswith("within noise")
    assert whole.table("gwdr-coil-20")["gwdr", "10", "NMI"]["remarks"] == "best"
    assert "not run" in whole.text("tables/gwdr-mnist.md")


def test_data_without_labels_are_shown_by_silhouette(runs):
    runs.clustering("ari", "mine", "kmeans", {("none", 3, "silhouette"): 40})
    runs.clustering("ari", "digits", "kmeans", {("none", 10, "silhouette"): 20, ("none", 10, "ari"): 60})
    runs.report()
    shown = [
        {key[2]: entry["value"] for key, entry in runs.table(name).items()} for name in ("ari", "silhouette")
    ]
    assert shown == [{"digits": "60.0"}, {"mine": "40.0"}]


def test_an_ablation_sets_each_method_against_its_own_variants(runs):
    runs.dataset("d")
    for method, variant, correct in (
        ("otgm", "", 6),
        ("otgm", "less", 5),
        ("bbgm", "", 3),
        ("bbgm", "more", 4),
    ):
        runs.matching("d", method, seeds=[0], correct=correct, experiment="ablation", variant=variant)
    runs.report()
    assert [key[0] for key, e in runs.table("ablation").items() if e["remarks"] == "best"] == [
        "bbgm (more)",
        "otgm",
    ]


def test_diagnostics_cover_the_methods_that_have_an_embedding(whole):
    similarity = whole.table("similarity")
    assert {key[1] for key in similarity} == {"otgm-trust"}
    before, after = (float(entry["value"]) for entry in similarity.values())
    assert 0.5 < before < 0.8 < after
    assert whole.table("trust")["willow", "otgm-trust", "0.3", "AUROC"]["value"] == "1.0"
    assert "not a verified bound" in whole.text("tables/theorem1.md")


def test_auroc_agrees_with_scikit_learn_under_ties():
    random = np.random.default_rng(0)
    positive = random.random(200) < 0.3
    scores = random.integers(0, 4, 200) + positive
    assert auroc(scores, positive) == pytest.approx(roc_auc_score(positive, scores))
    assert np.isnan(auroc(scores, np.zeros(200, bool)))


def test_w1_is_set_against_the_error_of_the_same_pair(runs):
    runs.dataset("d", images=3)
    correct = np.array([6, 1, 4, 2, 0, 3])
    for method, right in (("otgm", correct), ("perfect", 6)):
        diagnosis = runs.diagnosis("d") | {"w1": np.exp(-correct)}
        runs.matching(
            "d", method, seeds=[0], correct=right, experiment="noise", noise=0.3, diagnosis=diagnosis
        )
    runs.report()
    table = runs.table("theorem1")
    assert table["d", "otgm", "0.3", "Rank correlation with error"]["value"] == "1.0"
    assert table["d", "perfect", "0.3", "Rank correlation with error"]["remarks"] == "undefined"


def test_a_collapsed_or_nan_embedding_does_not_stop_the_report(runs):
    runs.dataset("d")
    broken = {"before": np.full(300, np.nan), "after": np.resize(np.float32([1, 1 - 1e-7]), 300)}
    runs.matching(
        "d", "otgm", seeds=[0], experiment="noise", noise=0.3, diagnosis=runs.diagnosis("d") | broken
    )
    assert "figures/similarity-d-30.png" in runs.report()["files"]
    assert [entry["value"] for entry in runs.table("similarity").values()] == ["", "0.5"]


def test_the_prototypes_of_the_first_seed_that_ran_are_drawn(runs):
    runs.clustering("gwdr", "d", "gwdr", {}, seeds=[0], problem="killed")
    runs.clustering("gwdr", "d", "gwdr", {("entropic", 2, "ari"): 50}, seeds=[1])
    path = runs.out / runs.cells[1]["folders"]["cluster"] / "prototypes.npz"
    np.savez(path, sizes=[2], positions_2=np.eye(2), masses_2=[0.3, 0.7])
    assert "figures/prototypes-d.png" in runs.report()["files"]
    assert "GWDR prototypes of d (seed 1)" in runs.text("report.html")


def test_what_gets_committed_is_small_and_holds_no_path(whole):
    for name in whole.facts["files"]:
        content = (whole.out / name).read_bytes()
        assert str(whole.out).encode() not in content or name in ("report.html", "cells.json")
        if name.endswith(".png"):
            assert len(content) < 100_000 and Image.open(io.BytesIO(content)).width > 400


def test_the_page_is_whole_and_needs_nothing_else(whole):
    attributes = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: attributes.extend(pairs)
    parser.feed(page := whole.text("report.html"))
    names = {value for key, value in attributes if key == "id"}
    links = [value for key, value in attributes if key in ("href", "src")]
    assert all(link.startswith("data:") or link.removeprefix("#") in names for link in links)
    assert {path.stem for path in whole.out.glob("tables/*.md")} < names
    assert (
        sum(link.startswith("data:image/png") for link in links)
        == len(list(whole.out.glob("figures/*.png")))
        == 7
    )
    for words in (
        "put the archive in",
        "Among the worst",
        "abc123",
        "5eed5eed",
        "numpy",
        whole.cells[0]["folders"]["train"],
    ):
        assert words in page


def test_drawn_pairs_are_a_right_one_a_typical_one_and_the_worst():
    accuracy = np.array([100, 0, 80, 10, 0, 60, 90])
    chosen = chosen_pairs(accuracy, np.array([5, 3, 5, 10, 9, 5, 10]))
    assert [pair for _, pair in chosen] == [0, 2, 4, 1]
    assert chosen_pairs(np.array([100.0]), np.array([4])) == [("Right", 0)]


def test_close_rivals_and_missing_seeds_are_marked(runs):
    runs.dataset("d")
    runs.matching("d", "best", correct=[5] * 50 + [6] * 3 + [4] * 2 + [5])
    runs.matching("d", "close", correct=5)
    runs.matching("d", "far", correct=3, seeds=[0, 1])
    runs.matching("d", "far", seeds=[2], problem="NaN loss")
    runs.report()
    remarks = [runs.table("overview")[method, "d"]["remarks"] for method in ("best", "close", "far")]
    assert remarks == ["best", "within noise of the best (95% interval)", "some of its seeds were not run"]


def test_validation_results_say_so_everywhere(runs):
    runs.dataset("d", split="validation")
    runs.matching("d", "asar", backbone="Tiny, fine-tuned")
    for name in runs.report()["files"]:
        if name.endswith((".md", ".tex", ".html")) or name.startswith(("matching", "tables/overview")):
            assert "validation" in runs.text(name).lower(), name
    assert "keypoints only" not in runs.text("report.html")


def test_outside_predictions_have_no_training(runs):
    runs.dataset("d")
    runs.matching("d", "theirs", seeds=[0], own=True, training=None)
    del runs.cells[0]["folders"]["train"]
    runs.cells[0]["main"] = "predict"
    runs.report()
    assert "predicted by other code" in runs.text("tables/accuracy-d.md")
    assert ("d", "theirs", "Training (s)") not in runs.table("running-time")


@pytest.mark.parametrize("planned", [True, False])
def test_nothing_run_gives_headers_and_a_page(runs, whole, planned):
    runs.cells = [cell | {"problem": "no data"} for cell in whole.cells if planned]
    assert ("tables/overview.md" in runs.report()["files"]) == planned
    assert not planned or " not run |" in runs.text("tables/overview.md")
    assert [runs.text(name).count("\n") for name in ("matching.csv", "clustering.csv")] == [1, 1]
    assert ("no data" in runs.text("report.html")) == planned


def test_a_later_report_removes_its_own_stale_files_only(runs):
    runs.dataset("d")
    runs.matching("d", "otgm", experiment="noise", seeds=[0])
    assert "figures/noise-d.png" in runs.report()["files"]
    mine = runs.out / "tables" / "mine.md"
    mine.write_text("keep")
    runs.cells = []
    runs.report()
    assert [*runs.out.glob("tables/*"), *runs.out.glob("figures/*")] == [mine]
    assert json.loads(runs.text("cells.json"))["cells"] == []
