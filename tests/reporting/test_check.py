import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_runs import MadeUpRuns

from otgm.errors import OtgmError
from otgm.files import value_hash
from otgm.gate import check as checking
from otgm.gate.check import check
from otgm.gate.scores import read_results
from otgm.shipped import BUNDLE

HEADER = "experiment,dataset,method,noise,beta,seed,group,accuracy,pairs\n"
BUDGET = "30 steps of 8 pairs at width 16"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    runs = MadeUpRuns(tmp_path_factory.mktemp("original"))
    for dataset in ("d", "e"):
        runs.dataset(dataset)
        runs.matching(dataset, "otgm", correct=5)
        runs.matching(dataset, "bbgm", correct=4)
    runs.matching("d", "otgm", correct=5, experiment="ablation", variant="less", noise=0.3, beta=0.1)
    runs.clustering("ari", "digits", "srgwb", {("heat", 10, "ari"): 80})
    runs.report()
    return runs.out


@pytest.fixture
def reference(original, tmp_path):
    assert check(original, tmp_path / "reference.csv", update=True)[0]
    return tmp_path / "reference.csv"


def as_format_1(path, *results):
    cells = {key: cell for file in results for key, cell in read_results(file).items()}
    lines = [
        {
            "format": 1,
            **key._asdict(),
            "mean": round(cell.mean, 4),
            "deviation": round(cell.values.std(ddof=1), 4),
        }
        | {"seeds": len(cell.values), "pairs_hash": cell.pairs_hash}
        for key, cell in sorted(cells.items())
    ]
    pd.DataFrame(lines).to_csv(path, index=False)
    return path


@pytest.fixture
def old_reference(original, tmp_path):
    return as_format_1(tmp_path / "old.csv", original / "matching.csv", original / "clustering.csv")


@pytest.fixture
def edited(original, tmp_path):
    """A folder with the two CSV files alone, one of them changed."""

    def edit(change, name="matching.csv", **saving):
        (tmp_path / "out").mkdir(exist_ok=True)
        for each in ("matching.csv", "clustering.csv"):
            lines = pd.read_csv(original / each)
            (change(lines) if each == name else lines).to_csv(tmp_path / "out" / each, index=False, **saving)
        return tmp_path / "out"

    return edit


def shifted(by, where="dataset == 'e' and method == 'otgm' and group == 'hard'", column="accuracy"):
    return lambda lines: lines.assign(**{column: lines[column].mask(lines.eval(where), lines[column] + by)})


def test_results_pass_their_own_reference(original, reference):
    assert check(original, reference, False) == (True, f"Passed: 21 scores of {reference}.")
    assert check(original / "matching.csv", reference, False)[1].startswith("Passed: 20 scores")
    assert check(original / "clustering.csv", reference, False)[1].startswith("Passed: 1 score ")


def test_a_reference_holds_each_seed_and_its_conditions(reference):
    assert reference.read_text().splitlines()[:2] == [
        "format,experiment,dataset,method,noise,beta,affinity,n,measure,seed,value,pairs_hash,backbone,budget,noise_kind",
        f'3,ablation,d,otgm (less),0.3,0.1,,,all,0,83.3333,{value_hash("d")},"Tiny, frozen",{BUDGET}'
        ",displace",
    ]


def test_bfloat16_is_held_to_the_reference_of_float32(edited, reference):
    def rounded(lines):
        return lines.assign(backbone="Tiny in bfloat16, frozen")

    assert check(edited(rounded), reference, False)[0]
    assert (
        "FAILED: 1 of 21" in check(edited(lambda lines: rounded(shifted(-1.1)(lines))), reference, False)[1]
    )


def test_a_drop_past_the_floor_fails_and_is_the_only_line(edited, reference):
    assert check(edited(shifted(-0.9)), reference, False)[0]
    passed, report = check(edited(shifted(-1.1)), reference, False)
    assert not passed and "FAILED: 1 of 21" in report
    assert (
        " ".join(report.splitlines()[2].split())
        == "accuracy e otgm noise 0 hard 83.33 82.23 1.00 regressed by 1.10"
    )
    assert not check(edited(shifted(-5, "seed >= 0", "value"), "clustering.csv"), reference, False)[0]


def test_a_whole_seed_less_passes_and_is_mentioned(edited, reference):
    passed, report = check(edited(lambda lines: lines.query("seed > 0")), reference, False)
    assert passed and "fewer seeds than the reference, and so a wider tolerance: 20" in report


def test_a_gain_passes_and_is_mentioned(edited, reference):
    passed, report = check(edited(shifted(5)), reference, False)
    assert passed and "Above the reference by more than the tolerance: 1" in report


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda lines: lines.query("method != 'bbgm'"), "missing"),
        (lambda lines: lines[:0], "FAILED: 20 of 21"),
        (shifted(np.nan, "seed == 1 and group == 'all'"), "not a number"),
        (shifted(np.inf), "not a number"),
        (lambda lines: lines[1:], "missing, for a seed"),
        (lambda lines: lines.assign(group=["all.", *lines["group"][1:]]), "missing, for a seed"),
        (lambda lines: lines.assign(dataset=["D", *lines["dataset"][1:]]), "missing, for a seed"),
        (lambda lines: lines.assign(pairs_hash="beef"), "other test pairs (hash beef"),
        (lambda lines: lines.assign(pairs_hash=""), "conditions not stated (no pairs_hash)"),
        (lambda lines: lines.drop(columns="backbone"), "conditions not stated (no backbone)"),
        (lambda lines: lines.assign(budget="60 steps"), f"another budget (60 steps, not {BUDGET})"),
        (lambda lines: lines.query("seed > 0 or dataset == 'd'"), "lost seeds (0)"),
    ],
)
def test_other_failures_give_their_reason(edited, reference, change, problem):
    passed, report = check(edited(change), reference, False)
    assert not passed and problem in report


def test_a_deleted_file_leaves_its_cells_missing(edited, reference):
    folder = edited(lambda lines: lines)
    (folder / "clustering.csv").unlink()
    assert "FAILED: 1 of 21" in check(folder, reference, False)[1]


def test_a_spreadsheets_copies_pass(edited, reference, old_reference):
    saving = {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}
    pd.read_csv(reference).iloc[::-1].to_csv(reference, index=False, **saving)
    folder = edited(lambda lines: lines.iloc[::-1].rename(columns=str.upper), **saving)
    assert check(folder, reference, False) == (True, f"Passed: 21 scores of {reference}.")
    assert check(folder, old_reference, False)[0]


@pytest.mark.parametrize("count", ["1040", "1,040", "1.040", "1 040", "1,040.00", "1040,0"])
def test_a_count_of_pairs_is_read_in_a_spreadsheets_spellings(edited, count):
    cells = read_results(edited(lambda lines: lines.assign(pairs=count)) / "matching.csv")
    assert {cell.pairs for cell in cells.values()} == {1040}


def test_results_of_the_first_release_are_checked_and_write_a_reference(edited, original, reference):
    folder = edited(lambda lines: lines.loc[:, :"run"])
    for update in (False, True):
        passed, report = check(folder, reference, update)
        assert passed and (update or "states no budget, so that was not compared: 20 scores" in report)
    assert check(folder, reference, False) == (True, f"Passed: 21 scores of {reference}.")
    assert check(original, reference, False)[0]


def test_partial_experiments_are_held_to_f1(edited, tmp_path):
    def partial(change):
        return edited(lambda lines: change(lines.replace({"experiment": {"accuracy": "partial"}})))

    check(partial(shifted(0)), reference := tmp_path / "partial.csv", True)
    assert check(partial(shifted(-9)), reference, False)[0]
    assert not check(partial(shifted(-9, column="f1")), reference, False)[0]
    with pytest.raises(OtgmError, match="no column f1"):
        check(partial(lambda lines: lines.drop(columns="f1")), reference, False)


def test_seeds_that_failed_for_every_method_are_not_just_fewer_seeds(reference, tmp_path):
    runs = MadeUpRuns(tmp_path / "failed")
    runs.dataset("e")
    for method, correct in (("otgm", 5), ("bbgm", 4)):
        runs.matching("e", method, correct=correct, seeds=[0])
        runs.matching("e", method, seeds=[1, 2], problem="The loss is nan at step 3.")
    runs.report()
    passed, report = check(runs.out, reference, False, datasets=["e"])
    assert not passed and "FAILED: 8 of 8" in report and "lost seeds (1, 2)" in report


def test_a_name_of_which_nothing_is_checked_fails(original, reference):
    for results, datasets in ((original, ["d"]), (original / "matching.csv", None)):
        passed, report = check(results, reference, False, datasets=datasets, methods=["otgm", "srgwb"])
        assert not passed and "Nothing of srgwb was checked" in report
    assert check(original, reference, False, methods=["otgm", "srgwb"])[0]


def test_an_update_upgrades_its_part_of_a_reference_of_format_1(original, edited, reference, old_reference):
    check(original, old_reference, True, datasets=["e"])
    assert set(pd.read_csv(old_reference).groupby("dataset")["format"].max().items()) == {
        ("d", 1),
        ("digits", 1),
        ("e", 3),
    }
    assert check(original, old_reference, False)[0]
    assert "FAILED: 20 of 21" in check(edited(shifted(-1.1, "seed >= 0")), old_reference, False)[1]
    check(original, old_reference, True)
    assert old_reference.read_bytes() == reference.read_bytes()


def test_an_update_from_uneven_seeds_warns(edited, reference):
    folder = edited(lambda lines: lines.query("seed == 0 or method != 'bbgm'"))
    assert "fewer seeds than other methods: 8" in check(folder, reference, True)[1]
    assert check(folder, reference, False)[0]


@pytest.mark.parametrize(("seeds", "warned"), [([80, 81, 82], False), ([55, 70, 85], True), ([70], False)])
def test_an_update_warns_exactly_when_a_large_drop_would_pass(tmp_path, seeds, warned):
    def results(values):
        lines = [f"accuracy,d,m,0,,{seed},all,{value},500\n" for seed, value in enumerate(values)]
        (tmp_path / "matching.csv").write_text(HEADER + "".join(lines))
        return tmp_path

    report = check(results(seeds), tmp_path / "reference.csv", True)[1]
    assert (
        ("Warning" in report) == ("d, m, noise 0, all: its seeds run from 55.0 to 85.0" in report) == warned
    )
    drifted_and_damaged = results(np.roll(seeds, 1) - 11)
    assert check(drifted_and_damaged, tmp_path / "reference.csv", False)[0] == warned


def _write(path, **methods):
    lines = [
        f"accuracy,d,{m},0,,{seed},all,{v},9\n"
        for m, values in methods.items()
        for seed, v in enumerate(values)
    ]
    path.write_text(HEADER + "".join(lines))
    return path


@pytest.mark.parametrize("drop", [0, 2, 4, 8, 16])
def test_a_reference_of_format_1_judges_as_one_with_each_seed_does(tmp_path, drop):
    results = _write(tmp_path / "r.csv", a=[78, 80, 83], b=[58, 61, 62], lucky=[70, 70, 70])
    old, new = as_format_1(tmp_path / "old.csv", results), tmp_path / "new.csv"
    check(results, new, True)
    found = _write(tmp_path / "r.csv", a=np.array([78, 80, 83]) - drop, b=[58, 61, 62], lucky=[70, 70, 70])
    assert check(found, old, False)[0] == check(found, new, False)[0] == (drop < 4)


def test_filters_check_a_part_and_refuse_a_typo(edited, reference):
    folder = edited(lambda lines: lines.query("dataset == 'd' and method != 'bbgm'"))
    assert "Passed: 8 scores" in check(folder, reference, False, datasets=["d"], methods=["otgm"])[1]
    assert "Passed: 5 scores" in check(folder, reference, False, experiments=["ablation", "ari"])[1]
    with pytest.raises(OtgmError, match="no method 'bgbm'"):
        check(folder, reference, False, methods=["otgm", "bgbm"])
    with pytest.raises(OtgmError, match="no scores"):
        check(folder, reference, False, datasets=["digits"], methods=["otgm"])


def test_updating_a_part_keeps_the_rest(edited, reference):
    folder = edited(shifted(-9, "seed >= 0"))
    assert "Kept 13" in check(folder, reference, True, datasets=["e"])[1]
    assert "FAILED: 12 of 21" in check(folder, reference, False)[1]
    assert "Removed 8" in check(edited(lambda lines: lines.query("dataset == 'd'")), reference, True)[1]


def test_a_refused_update_loses_nothing(edited, reference, original):
    before = reference.read_bytes()
    with pytest.raises(OtgmError, match="not a number"):
        check(edited(shifted(np.nan)), reference, True)
    with pytest.raises(OtgmError, match="no scores"):
        check(edited(lambda lines: lines[:0]) / "matching.csv", reference, True)
    with pytest.raises(OtgmError, match="not updated"):
        check(original, original / "matching.csv", True)
    assert reference.read_bytes() == before


def test_the_default_reference_is_the_presets_or_the_closest(original, edited, tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "REFERENCES", tmp_path / "references")
    with pytest.raises(OtgmError, match=r"no reference .*demo\.csv"):
        check(original, None, False)
    with pytest.raises(OtgmError, match="shares a score"):
        check(edited(lambda lines: lines), None, False)
    with pytest.raises(OtgmError, match="never writes the installed references"):
        check(original, None, True)
    check(original, tmp_path / "references" / "demo.csv", True, datasets=["d"])
    check(original, tmp_path / "references" / "full.csv", True)
    assert "demo.csv" in check(original / "matching.csv", None, False)[1]
    assert "full.csv" in check(edited(lambda lines: lines), None, False)[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: text.replace("\n3,", "\n4,"), "line 2: the format is 4"),
        (lambda text: text.replace("83.3333", "nan"), "not a finite number"),
        (lambda text: text.replace(",hard,", ",hrad,"), "'hrad' is no measure"),
        (lambda text: text.replace(text.splitlines()[1], ""), "lacks a seed"),
        (lambda text: text + text.splitlines()[1].replace("83.", "3."), "another value"),
    ],
)
def test_a_bad_reference_is_an_error(original, reference, change, message):
    reference.write_text(change(reference.read_text()))
    with pytest.raises(OtgmError, match=message):
        check(original, reference, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("83.3333", "nan"), "not a finite number"),
        (lambda text: text.replace(",0.0,3,", ",inf,0,"), "seeds must be"),
        (lambda text: text + text.splitlines()[1], "same score"),
    ],
)
def test_a_bad_reference_of_format_1_is_an_error(original, old_reference, change, message):
    old_reference.write_text(change(old_reference.read_text()))
    with pytest.raises(OtgmError, match=message):
        check(original, old_reference, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines.drop(columns="seed"), "no column seed"),
        (lambda lines: lines.assign(accuracy="high"), "line 2: accuracy is 'high'"),
        (shifted(500), "percentages"),
        (lambda lines: pd.concat([lines, shifted(-9)(lines)]), "another accuracy"),
    ],
)
def test_bad_results_are_an_error(edited, reference, change, message):
    with pytest.raises(OtgmError, match=message):
        check(edited(change), reference, False)


def test_a_wrong_path_is_an_error(tmp_path, reference):
    with pytest.raises(OtgmError, match="no result file"):
        check(tmp_path / "absent", reference, False)


def test_a_long_verdict_fits_a_screen_and_names_the_file_with_the_rest(tmp_path):
    shipped = pd.read_csv(BUNDLE / "results" / "measured" / "matching.csv", dtype=str)
    shipped[shipped["dataset"] == "willow"].to_csv(tmp_path / "matching.csv", index=False)
    passed, text = check(tmp_path, BUNDLE / "results" / "reference" / "full.csv", False)
    assert not passed and len(text.splitlines()) < 12 and "missing on" in text
    details = Path(re.search("findings are in (.*)", text)[1])
    assert len(details.read_text().splitlines()) > 1000
    details.unlink()
