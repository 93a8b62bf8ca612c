"""What a call tells the user at its end."""

import sys
from pathlib import Path

from otgm.store.files import read_json
from otgm.store.runs import RECORD


def print_outcome(out: Path) -> int:
    """Print the tables, then what was not run and why. Returns the exit status."""
    record = read_json(out / RECORD)
    for table in record["facts"]["tables"]:
        print((out / table).read_text(encoding="utf-8"))
    print(f"Report: {out / 'report.html'}", flush=True)
    problems = dict.fromkeys(cell["problem"] for cell in record["options"]["cells"] if cell["problem"])
    if problems:
        print("\nNot run:", *problems, sep="\n- ", file=sys.stderr, flush=True)
    return 1 if problems else 0
