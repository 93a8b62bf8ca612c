"""What `otgm run` passes on to Snakemake: the user's arguments, and limits that fit where the jobs run."""

import io
from contextlib import redirect_stderr
from pathlib import Path

from otgm.config.hardware import uses_gpu
from otgm.config.schema import Config
from otgm.errors import OtgmError
from otgm.shipped import BUNDLE


def _named_in_full(extra: list[str], out: Path) -> list[str]:
    """Snakemake works in another folder, so it must be told where result files and profiles lie."""
    words: list[str] = []
    for word in extra:
        if word.startswith("--profile="):
            words.append("--profile")
            word = word.removeprefix("--profile=")
        path, is_profile = Path(word).resolve(), words[-1:] == ["--profile"]
        is_result = path.suffix in (
            ".csv",
            ".tex",
            ".md",
            ".html",
            ".bib",
            ".pdf",
            ".png",
        ) and path.is_relative_to(out)
        if is_profile and word == "slurm":
            word = str(BUNDLE / "workflow" / "profiles" / "slurm")
        elif is_result or (is_profile and path.exists()):
            word = str(path)
        words.append(word)
    return words


def _as_snakemake_reads(words: list[str]) -> tuple[bool, list[str]]:
    """Whether the jobs run on this machine, and the limits on resources, from flags and profiles."""
    from snakemake.cli import parse_args

    try:
        with redirect_stderr(io.StringIO()) as said:
            _, parsed = parse_args(words)
    except SystemExit:
        cause = said.getvalue().strip().rpartition("\n")[2]
        raise OtgmError(f"Snakemake ended at the arguments {' '.join(words)}. {cause}") from None
    return parsed.executor in (None, "local", "dryrun", "touch"), list(parsed.resources.args)


def snakemake_arguments(config: Config, cores: int | None, extra: list[str]) -> list[str]:
    words = _named_in_full(extra, config.out)
    is_local, limits = _as_snakemake_reads(words) if words else (True, [])
    # On a cluster, `all` would hold every job to the login node's cores, and the GPU limit to one job.
    if cores or is_local:
        words = ["--cores", str(cores or "all"), *words]
    if is_local and uses_gpu(config) and not any(limit.startswith("gpu=") for limit in limits):
        end = words.index("--") if "--" in words else len(words)
        words[end:end] = ["--resources", "gpu=1", *limits]  # the last `--resources` replaces the others
    return words
