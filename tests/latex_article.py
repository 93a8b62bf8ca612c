"""A results folder's LaTeX files, compiled untouched in a two-column article."""

import re
import shutil
import subprocess

import pytest

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def _included(path):
    line = rf"\input{{{path.parent.name}/{path.name}}}"
    if not path.name.endswith(".tabular.tex"):
        return line
    environment = "table" if "one column" in path.read_text().partition("\n")[0] else "table*"
    return rf"\begin{{{environment}}}\centering{line}\end{{{environment}}}"


def faults_in_an_article(out, pattern="*/*.tex"):
    """TeX's errors, and its complaints of what is too wide or too tall."""
    body = "\n\\clearpage\n".join(map(_included, sorted(out.glob(pattern))))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\graphicspath{{figures/}}"
    (out / "article.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "article.tex"]
    log = subprocess.run(
        command, cwd=out, capture_output=True, text=True, errors="replace", check=False
    ).stdout
    assert "Output written" in log, log[-2000:]
    return re.findall(r"^(?:!|Overfull|.*Float too large).*", log, re.MULTILINE)
