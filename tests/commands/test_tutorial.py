"""docs/extending.md: its files are written, and its commands are run as typed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from suite import ROOT, overall


def test_from_an_empty_folder_to_a_compiled_table(table, tmp_path):
    # A made-up set stands in for `warps`, and `tiny` for the backbone, to keep this quick.
    quick = f"backbone: tiny\nseeds: [0]\ndatasets: {{own: {{table: '{table}'}}}}\n"
    text = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8").replace("warps", "own")
    text = text[text.index("## 1. Write it") : text.index("## What a method is given")]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    said = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text.replace("steps: 100", "steps: 20"), re.S):
        if language != "sh":
            path = tmp_path / re.match(r"[#%] ([\w.]+)", block)[1]
            before = path.read_text() if path.exists() else quick * (language == "yaml")
            path.write_text(before + block)
            continue
        for line in block.splitlines():
            if not line.startswith("pdflatex") or shutil.which("pdflatex"):
                done = subprocess.run(
                    line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
                )
                assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
                said[line.split()[1]] = done.stdout

    tuned = overall(tmp_path / "bench" / "tuning")
    assert (len(tuned), set(tuned["split"])) == (6, {"validation"})
    scores = tuned.groupby("method")["accuracy"].mean()
    (kept,) = re.findall(r"temperature: ([\d.]+)", said["tune"].partition("Keep these lines")[2])
    assert scores[f"mine temperature={kept}"] == scores.max()
    (losses, *_) = tmp_path.glob("bench/runs/train/own.mine.*/losses.csv")
    assert list(pd.read_csv(losses)) == ["loss", "rows", "columns"]
    assert "Verdict" in said["compare"]
    assert "swapped" in set(overall(tmp_path / "bench")["experiment"])
    assert "Ours" in (tmp_path / "bench/tables/difficulty-own.tex").read_text()
    assert (tmp_path / "paper.pdf").exists() == bool(shutil.which("pdflatex"))
