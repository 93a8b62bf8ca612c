"""Time today's code beside the first release, which is taken from git and runs in a process of its own."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from benchmarks.harness import GOOD_QUALITY, ROUNDS, cpu_seconds, not_run

COMMIT = "dd3c178"
ROOT = Path(__file__).parents[1]

Setup = Callable[[], Callable[[], Any]]  # does what is not timed, and returns the work that is


def compare_with_release(
    ours: Setup,
    release: Setup,
    agreement: Callable[[Any, Any], float],
    bar: float = GOOD_QUALITY,
    rounds: int = ROUNDS,
) -> dict:
    """A row of speed.csv. It has times only if the `agreement` of both first answers reaches the bar.

    `release` and its answer are pickled. Its module is imported beside the release's `otgm` and `baselines`,
    so it must import inside its functions whatever only one of the versions has.
    """
    archive = subprocess.run(
        ["git", "archive", COMMIT, "otgm", "baselines"], cwd=ROOT, capture_output=True, check=False
    )
    if archive.returncode:
        return not_run(f"this copy's git history lacks {COMMIT}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        Path(folder, "benchmarks").symlink_to(ROOT / "benchmarks")
        command = [sys.executable, "-m", "benchmarks.released"]  # -m puts the working folder first
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

            def ask(question: Setup | None = None) -> Any:
                assert peer.stdin and peer.stdout
                peer.stdin.write(pickle.dumps(question))
                peer.stdin.flush()
                return pickle.load(peer.stdout)

            expected, work = ask(release), ours()
            row: dict[str, Any] = {"peer": COMMIT, "bar": bar, "ours_quality": agreement(work(), expected)}
            if not row["ours_quality"] >= bar:
                return row | {"note": "no ratio: below the bar (ours)"}
            # Taking turns spreads any change of the machine's speed over both.
            ours_s, peer_s = zip(*((cpu_seconds(work), ask()) for _ in range(rounds)), strict=True)
    return row | {"ours_s": min(ours_s), "peer_s": min(peer_s)}


def _serve() -> None:
    """The release's process: it answers the setup with the work's result, and all else with a time."""
    import torch
    from threadpoolctl import threadpool_limits

    import otgm

    assert Path(otgm.__file__).is_relative_to(Path.cwd()), f"{otgm.__file__} is not the release"
    questions, answers = sys.stdin.buffer, sys.stdout.buffer

    def answer(value: Any) -> None:
        answers.write(pickle.dumps(value))
        answers.flush()

    torch.set_num_threads(1)
    with redirect_stdout(sys.stderr):
        work = pickle.load(questions)()
        with threadpool_limits(1), suppress(EOFError):
            answer(work())
            while True:
                pickle.load(questions)
                answer(cpu_seconds(work))


if __name__ == "__main__":
    _serve()
