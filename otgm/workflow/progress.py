"""What `otgm run` shows while Snakemake works."""

import re
import sys
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from otgm.workflow.runner import DONE, FAILED

_JOBS_BAR = re.compile(r"(\S+): +\d+%\|.*\| *(\d+/\d+)")


def follow(lines: Iterable[str], steps: int, log: Path) -> str:
    """One redrawn line at a terminal, and a line a step in `log`. Returns the last other lines."""
    last: deque[str] = deque(maxlen=25)
    notices = set()
    layout = "{percentage:3.0f}%|{bar:16}| {n}/{total} stages, {elapsed}{postfix}"
    with (
        tqdm(total=steps, bar_format=layout, disable=None, leave=False, dynamic_ncols=True) as bar,
        log.open("w", buffering=1, encoding="utf-8") as stream,
    ):
        if bar.disable:
            print(f"otgm: progress goes to {log}", file=sys.stderr, flush=True)
        for line in filter(None, map(str.strip, lines)):
            *_, ending = re.split(f"(?={DONE}|{FAILED}|otgm: )", line)  # another job's bar may lead the line
            if ending.startswith((DONE, FAILED)):
                bar.update(bar.n < steps)
                print(ending, file=stream)
            elif ending.startswith("otgm: ") and ending not in notices:
                notices.add(ending)
                bar.write(ending, sys.stderr)
            elif match := _JOBS_BAR.match(line):
                bar.set_postfix_str(f"{match[1]} {match[2]}")
            else:
                last.append(line)
    return "\n".join(last)
