"""Tables and figures as a paper takes them."""

import re

import numpy as np
import pytest
from latex_article import faults_in_an_article, needs_pdflatex
from made_up_runs import MadeUpRuns, paper_sized
from matplotlib.figure import Figure
from PIL import Image

from otgm.config.names import BUILT_IN_SOURCES, METHOD_SOURCES
from otgm.datasets.catalogue import DATASETS
from otgm.evaluation import mention
from otgm.experiments import experiments
from otgm.report.pictures import legible
from otgm.report.proper_names import proper_spelling
from otgm.shipped import PUBLISHED
from otgm.stored_runs.ledger import Titles


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    runs = paper_sized(tmp_path_factory.mktemp("paper"))
    runs.files = runs.report()["files"]
    return runs


def printed(runs, name):
    """What LaTeX would print of a table."""
    return re.sub("(?m)^%.*", "", runs.text(f"tables/{name}.tex"))


def caption(text):
    return re.search(r"\\caption\{(.*)\}", text)[1]


def header(text):
    return text.split("\\toprule\n")[1].splitlines()[0].removesuffix(r" \\").split(" & ")


@needs_pdflatex
def test_every_table_and_figure_fits_a_two_column_article(paper):
    assert faults_in_an_article(paper.out) == []


def test_every_built_in_name_has_a_proper_one():
    spelling = proper_spelling(Titles())
    methods = [*METHOD_SOURCES, *(m for each in experiments().values() for m in each.methods)]
    named = {mention.method(name): name for name in methods} | {
        mention.dataset(name): name for name in DATASETS
    }
    assert [name for text, name in named.items() if mention.spelled(text, spelling) == name] == []
    bird = mention.category("Red_winged_Blackbird", "cub") + mention.category(", my_bird", "mine")
    assert mention.spelled(bird, spelling) == "Red-winged Blackbird, my_bird"


def test_latex_has_proper_names_and_the_other_forms_short_ones(paper):
    text = printed(paper, "accuracy-willow")
    assert all(f"\n{name} &" in text for name in ("OTGM", "COMMON+", "NGMv2")) and "on Willow" in text
    assert "| common-plus " in paper.text("tables/accuracy-willow.md")
    assert ("ngmv2", "winebottle") in paper.table("accuracy-willow")
    for name in (name for name in paper.files if not name.endswith((".png", ".pdf"))):
        assert not re.search("[\ufdd0-\ufdd2]|U\\+FDD", paper.text(name)), name
        if name.endswith(".tex"):
            words = re.sub(r"(?m)^%.*|\\(label|includegraphics).*", "", paper.text(name))
            assert not re.search("otgm(?! suite)|willow|voc|common-plus|srgw", words), name


def test_a_value_that_a_column_would_repeat_is_in_the_caption(paper):
    similarity, beta = printed(paper, "similarity"), printed(paper, "beta")
    assert header(similarity)[0] == "Method" and len(header(similarity)) == 3
    assert r"Data set: Willow; backbone: DINOv2-small, frozen; $\eta$ = 0.3;" in caption(similarity)
    assert header(beta)[:2] == ["Data set", r"$\eta$"] and "Method: OTGM;" in caption(beta)
    assert "Published, not run here (Swin-L)" in printed(paper, "overview")


def test_backbones_that_differ_keep_their_column_and_a_set_that_was_not_run_loses_its_own(tmp_path):
    runs = MadeUpRuns(tmp_path)
    runs.dataset("d")
    runs.matching("d", "otgm", seeds=[0])
    runs.matching("d", "bbgm", seeds=[0], backbone="Large, frozen")
    runs.matching("gone", "otgm", seeds=[0], problem="no data")
    runs.report()
    text = printed(runs, "overview")
    assert header(text) == ["Method", "Backbone", "d"] and "Not run: gone." in text


def test_captions_have_two_sentences_and_the_caveats_stand_below(paper):
    for name in (name for name in paper.files if name.endswith(".tex")):
        assert not re.search(r"(?i)\b(our|ours|we)\b", paper.text(name)), name
        if not name.endswith(".tabular.tex"):
            text = caption(paper.text(name))
            assert text.count(". ") <= 1 and len(text.split()) <= 45, text
    for text in (printed(paper, "noise-willow"), paper.text("figures/noise-willow.tex")):
        assert all(words in caption(text) for words in ("DINOv2-small", "30 steps", "2 seeds"))
        assert "OTGM is a reconstruction" in text and "the otgm suite's addition" in text
    assert "% OTGM: OTGM appendix Table 5" in paper.text("tables/beta.tex")


def test_every_method_and_data_set_can_be_cited(paper):
    shipped = (PUBLISHED / "references.bib").read_text()
    served = {name for names in re.findall(r"keywords = \{(.*)\}", shipped) for name in names.split(", ")}
    assert {
        *BUILT_IN_SOURCES,
        *DATASETS,
        *(m for each in experiments().values() for m in each.methods),
    } <= served
    written = set(re.findall(r"@\w+\{(.*),", paper.text("tables/references.bib")))
    for name in (name for name in paper.files if re.fullmatch(r"tables/[^.]*\.tex", name)):
        cited = {key for keys in re.findall(r"\\cite\{(.*)\}", paper.text(name)) for key in keys.split(",")}
        assert cited and cited <= written, name
    assert all(
        f"% {name}: \\cite" in paper.text("tables/overview.tex") for name in ("bbgm", "willow", "pregm")
    )
    assert "Leeds" not in paper.text("tables/references.bib") and "lsp" in served


def test_published_rows_can_be_left_out_and_rows_have_one_order(tmp_path):
    runs = MadeUpRuns(tmp_path)
    runs.dataset("cub")
    runs.dataset("willow")
    for dataset, method in ("cub", "mine"), ("cub", "otgm"), ("willow", "bbgm"), ("willow", "hungarian"):
        runs.matching(dataset, method, own=method == "mine")
    runs.report()
    assert "Published" in printed(runs, "overview")
    runs.report(published_rows=False)
    assert "ublished" not in runs.text("tables/overview.tex") + runs.text("tables/overview.md")
    assert [method for method, _ in runs.table("overview")] == ["hungarian", "bbgm", "otgm", "mine"]
    assert "CUB is a subset: 2 of its 200 species." in printed(runs, "overview")


def test_the_bare_tabular_and_the_float_show_the_figures_of_the_csv(paper):
    ours = [e for key, e in paper.table("accuracy-voc").items() if key[0] == "bbgm"]
    for name in ("accuracy-voc", "accuracy-voc.tabular"):
        text = printed(paper, name)
        line = next(line for line in text.splitlines() if line.startswith("BBGM &"))
        expected = [*(float(entry["value"]) for entry in ours), float(ours[-1]["deviation"])]
        assert list(map(float, re.findall(r"\d+\.\d", line))) == pytest.approx(expected, abs=0.051)
    bare = printed(paper, "difficulty-willow.tabular").strip()
    assert bare.startswith(r"\begin{tabular}") and bare.endswith(r"\end{tabular}%")


def test_figures_are_a_column_wide_in_fonts_that_publishers_take(paper):
    for name in (name for name in paper.files if name.endswith(".pdf")):
        content, float_ = (paper.out / name).read_bytes(), paper.text(name.replace(".pdf", ".tex"))
        assert re.search(rb"/MediaBox \[ 0 0 (\d+)", content)[1] == (
            b"486" if "figure*" in float_ else b"234"
        )
        assert b"/Type3" not in content and b"CreationDate" not in content


def test_the_page_says_each_caveat_once(paper):
    page = paper.text("report.html")
    for words in (
        "reconstruction from",
        "own QAP solver",
        "Bold: ",
        "not a verified bound",
        "share of training",
    ):
        assert page.count(words) == 1, words
    references = set(re.findall(r'href="#note-(\d+)"', page))
    assert references and references <= set(re.findall(r'<li id="note-(\d+)"', page))


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """50 methods, some of them under names that are long, or Chinese like the classes."""
    runs = MadeUpRuns(tmp_path_factory.mktemp("crowd"))
    runs.dataset("d", classes=["蝴蝶", "蛾"], images=6)
    for method in ["w" * 90, "我们的方法" * 3, *(f"method-{number}" for number in range(48))]:
        runs.matching("d", method, seeds=[0], own=True, experiment="noise", noise=0.3)
    runs.report()
    return runs


def test_fifty_methods_continue_in_further_figures_of_one_size(crowd):
    sizes = [Image.open(path).size for path in crowd.out.glob("figures/noise-d*.png")]
    assert len(sizes) == 4 and all(width == 715 and height < 900 for width, height in sizes)
    sides = np.asarray(Image.open(crowd.out / "figures/noise-d.png").convert("L"))[:, [0, -1]]
    assert sides.min() > 240  # no long name runs off the picture
    assert "(part 4 of 4)" in crowd.text("figures/noise-d--4.tex")
    assert len(crowd.text("report.html")) < 1_500_000


@needs_pdflatex
def test_fifty_methods_continue_in_further_floats(crowd):
    assert faults_in_an_article(crowd.out, "*/noise-d.tex") == []
    text = printed(crowd, "noise-d")
    assert "(continued)" in text and all(text.count(f"\nmethod-{number} &") == 1 for number in range(48))


@pytest.mark.filterwarnings("error")
def test_no_character_is_drawn_as_an_empty_box(tmp_path):
    figure = Figure((1, 1))
    title = figure.suptitle("é蛾\U00013000")
    legible(figure).savefig(tmp_path / "sheet.png")  # matplotlib warns of each missing glyph
    assert title.get_text() in ("é蛾(U+13000)", "é(U+86FE)(U+13000)")
