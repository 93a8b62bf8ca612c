"""The figure that leads the report, and the lines of the noise figures."""

import numpy as np
import pytest
from made_up_runs import MadeUpRuns

from otgm.config.names import METHOD_SOURCES
from otgm.evaluation.mention import spelled
from otgm.report.curves import Curve, Panel, curve_panels
from otgm.report.latex.floats import figure_float
from otgm.stored_runs.cells import Cell
from otgm.workflow.report import Report


@pytest.fixture
def runs(tmp_path):
    runs = MadeUpRuns(tmp_path)
    runs.dataset("d")
    return runs


def pictures(runs):
    report = Report(runs.out, [Cell(**cell) for cell in runs.cells])
    return [picture for picture in report.pictures if picture.name.startswith("overview")]


def test_the_dots_are_the_scores_with_the_best_first_and_the_name_learners_apart(runs):
    runs.matching("d", "url", correct=6, facts={"learns_from_names": True})
    runs.matching("d", "otgm", correct=3)
    runs.matching("d", "bbgm", correct=[4, 5])
    runs.matching("d", "failed", problem="NaN loss")
    runs.matching("gone", "otgm", problem="no data")
    (picture,) = pictures(runs)
    figure = picture.draw(spelled)
    labels = [text.get_text() for text in figure.texts]
    assert labels == ["Accuracy (%)", "bbgm", "otgm", "Learn from keypoint names", "url"]
    (axes,) = figure.axes
    dots = axes.collections[-1]
    np.testing.assert_allclose(dots.get_offsets(), [(75, 0), (50, 1), (100, 3)])
    assert (dots.get_facecolors() == 1).all(axis=1).tolist() == [
        False,
        True,
        True,
    ]  # a lone method isn't best


def test_many_data_sets_take_both_columns_and_continue_below(runs):
    for name in "abcefgh":
        runs.dataset(name, images=3)
        runs.matching(name, "w" * 90, seeds=[0])
    runs.matching("d", "otgm", seeds=[0], experiment="partial", whole=True)
    (picture,) = pictures(runs)
    figure = picture.draw(spelled)
    assert [axes.get_title("left") for axes in figure.axes] == list("abcefghd")
    assert len({axes.get_position().y0 for axes in figure.axes}) == 3
    assert figure.texts[1].get_text().endswith("ww…")
    assert r"\begin{figure*}" in figure_float(picture.worded(lambda kind, name, within: name))


def test_validation_results_say_so_in_the_picture_and_one_method_gets_none(runs):
    runs.dataset("v", split="validation")
    runs.matching("v", "otgm", seeds=[0])
    assert pictures(runs) == []
    runs.matching("v", "bbgm", seeds=[0])
    assert "validation" in pictures(runs)[0].draw(spelled).texts[0].get_text()


def test_no_two_noise_lines_share_colour_and_stroke_and_the_legend_follows_their_ends():
    series = [Curve(name, [0, 0.3], [90.0, i], [0, 0]) for i, name in enumerate(METHOD_SOURCES)]
    figure = curve_panels([Panel("", series)], ("", ""), str)
    assert len({(line.get_color(), line.get_linestyle()) for line in figure.axes[0].lines}) == len(series)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(METHOD_SOURCES)[::-1]
