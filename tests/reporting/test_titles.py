"""Proper names from the config."""

import pytest
from suite import plan_of, run_here, small

from otgm.errors import OtgmError
from otgm.workflow.report import publish
from otgm.workflow.result_files import current_printout


def test_a_title_rewrites_the_tables_trains_nothing_and_outlasts_a_call_that_lacks_the_method(
    tmp_path, table
):
    layer = small(tmp_path, table, ["mine"]) | {"methods": {"mine": {"source": "hungarian"}}}
    assert current_printout(run_here(layer, report=True))
    layer["methods"]["mine"]["title"] = "Sharp & Co"
    layer["datasets"]["own"] |= {"title": "Shapes-2", "class_titles": {"kite": "Box kite"}}
    plan = plan_of(layer)
    assert not plan.unfinished and not current_printout(plan)
    publish(plan)
    assert current_printout(plan_of(layer))
    text = (tmp_path / "tables" / "accuracy-own.tex").read_text()
    assert "on Shapes-2" in text and "Box kite & lamp" in text and "\nSharp \\& Co &" in text
    for name in ("matching.csv", "tables/accuracy-own.csv", "tables/accuracy-own.md"):
        assert not any(title in (tmp_path / name).read_text() for title in ("Sharp", "Shapes", "Box"))

    publish(plan_of(small(tmp_path, table, ["hungarian"])))
    text = (tmp_path / "tables" / "accuracy-own.tex").read_text()
    assert "Sharp" in text and "Shapes" not in text


def test_a_class_keeps_its_spelling_and_an_empty_title_is_refused(tmp_path, table):
    titles = {"Red-Kite": "Kite", "table": "Table"}
    layer = small(tmp_path, table, datasets={"own": {"class_titles": titles}})
    assert plan_of(layer).config.datasets["own"].class_titles == titles
    with pytest.raises(OtgmError, match=r"methods\.otgm\.title"):
        plan_of(layer | {"methods": {"otgm": {"title": " "}}})
