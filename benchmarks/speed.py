"""Time our solvers beside their fastest peers, on one thread, and write results/benchmarks/speed.csv."""

import argparse
from importlib import import_module
from pathlib import Path

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.harness import RESULTS
from otgm.files import write_text

# Each is a module whose `cases()` maps a case's name to a function that measures its row.
FAMILIES = ["spline", "fgw", "partial_fgw", "qap", "srgw", "features"]
COLUMNS = [
    *("case", "peer", "ours_s", "peer_s", "speedup", "bar", "ours_quality", "peer_quality"),
    *("ours_setting", "peer_setting", "note"),
]
OUT = RESULTS / "speed.csv"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="run only the cases that start with one of these")
    parser.add_argument("--out", type=Path, default=OUT, help="rows of other cases in this file are kept")
    arguments = parser.parse_args()
    prefixes = tuple(arguments.prefixes or FAMILIES)
    families = [f for f in FAMILIES if any(f.startswith(p) or p.startswith(f) for p in prefixes)]
    cases = {
        name: measure
        for family in families
        for name, measure in import_module(f"benchmarks.{family}").cases().items()
        if name.startswith(prefixes)
    }
    if not cases:
        parser.error(f"there is no such case; cases start with {', '.join(FAMILIES)}")

    rows = []
    torch.set_num_threads(1)
    with threadpool_limits(1):  # after the imports, since it reaches only the libraries already loaded
        for name, measure in cases.items():
            row = {"case": name} | measure()
            if "ours_s" in row:
                row["speedup"] = row["peer_s"] / row["ours_s"]
                print(f"{name}: {row['speedup']:.1f} times as fast as {row['peer']}", flush=True)
            else:
                print(f"{name}: {row['note']}", flush=True)
            rows.append(row)

    table = pd.DataFrame(rows, columns=COLUMNS)
    print(table.to_markdown(index=False, floatfmt=".4g"))
    if arguments.prefixes and arguments.out.exists():
        earlier = pd.read_csv(arguments.out)
        table = pd.concat([earlier[~earlier["case"].isin(table["case"])], table])[COLUMNS]
    write_text(arguments.out, table.to_csv(index=False, float_format="%.6g"))


if __name__ == "__main__":
    main()
