"""The `otgm` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from otgm.errors import OtgmError

if TYPE_CHECKING:
    from otgm.config.schema import Config

CONFIG_FLAGS = ("preset", "data_dir", "out", "datasets", "methods", "experiments", "seeds")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _config(arguments: argparse.Namespace, **overrides: Any) -> "Config":
    from otgm.config.layers import as_layer, read_layer
    from otgm.config.loading import load_config

    flags = {flag: value for flag in CONFIG_FLAGS if (value := getattr(arguments, flag, None)) is not None}
    layers = [read_layer(arguments.config)] if arguments.config else []
    return load_config([*layers, as_layer(flags | overrides, Path.cwd())], str(arguments.config or ""))


def _run(arguments: argparse.Namespace) -> int:
    from otgm.cli.launch import run_workflow

    return run_workflow(_config(arguments), arguments.cores, arguments.dry_run, arguments.snakemake)


def _check(arguments: argparse.Namespace) -> int:
    from otgm.evaluation.gate import check

    filters = {name: getattr(arguments, name) for name in ("datasets", "methods", "experiments")}
    passed, text = check(arguments.results, arguments.reference, arguments.update, **filters)
    print(text)
    return 0 if passed else 1


def _compare(arguments: argparse.Namespace) -> int:
    from otgm.evaluation.comparison import compare

    print(
        compare(
            arguments.a,
            arguments.b,
            arguments.results,
            arguments.dataset,
            arguments.experiment,
            arguments.noise,
        )
    )
    return 0


def _audit(arguments: argparse.Namespace) -> int:
    from otgm.cli.audit import audit

    print(audit(_one_dataset(arguments), arguments.file))
    return 0


def _export(arguments: argparse.Namespace) -> int:
    from otgm.cli.export import export

    print(export(_one_dataset(arguments), arguments.folder))
    return 0


def _one_dataset(arguments: argparse.Namespace) -> "Config":
    name = arguments.dataset
    if name.lower().endswith((".csv", ".tsv", ".txt")):
        return _config(arguments, datasets={"table": {"table": name}}, select={"datasets": ["table"]})
    return _config(arguments, datasets=[name])


def _match(arguments: argparse.Namespace) -> int:
    from otgm.cli.match import match_files

    names = ("images", "keypoints", "file", "run", "method", "dataset", "backbone", "weights")
    print(match_files(**{name: getattr(arguments, name) for name in names}))
    return 0


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="otgm", description="A benchmark suite for graph matching by optimal transport.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: Callable[[argparse.Namespace], int], summary: str) -> Callable[..., Any]:
        subparser = commands.add_parser(handler.__name__.lstrip("_"), help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        return subparser.add_argument

    def config_flags(add: Callable[..., Any]) -> None:
        add("--preset", help="demo, full (the default) or paper")
        add("--config", type=Path, metavar="FILE", help="a YAML file that changes the preset")
        add(
            "--data-dir", metavar="D", help="where the data sets lie (default: $OTGM_DATA, else a user cache)"
        )

    def filters(add: Callable[..., Any]) -> None:
        for name in ("datasets", "methods", "experiments"):
            add(f"--{name}", nargs="+", metavar="NAME", help=f"only these {name}")

    add = command(
        _run, "Run the workflow. A method may be a .py or .csv file. Arguments after -- go to Snakemake."
    )
    config_flags(add)
    filters(add)
    add("--seeds", nargs="+", type=int, metavar="N")
    add("--out", metavar="O", help="the results folder (default: results/<preset>)")
    add("--cores", type=_positive, metavar="N", help="default: all")
    add("--dry-run", action="store_true", help="list the jobs, and run nothing")

    add = command(
        _check, "Compare results with reference values. Exits with 1 if a cell regressed or is missing."
    )
    add("results", type=Path, metavar="RESULTS", help="a results folder")
    add(
        "--reference", type=Path, metavar="FILE", help="default: the shipped reference of the results' preset"
    )
    add("--update", action="store_true", help="rewrite the reference from the results")
    filters(add)

    add = command(_compare, "The paired difference between two methods, with a confidence interval.")
    for side in "ab":
        add(side, metavar=side.upper(), help="a method, FOLDER:method, or a results folder")
    add("--results", type=Path, default=Path("results/full"), metavar="FOLDER", help="default: results/full")
    add("--dataset", help="default: all that both were run on")
    add("--experiment", default="accuracy", help="default: accuracy")
    add("--noise", type=float, metavar="RATE", help="the noise rate, in an experiment that has several")

    add = command(_match, "Match the keypoints of two images, without labels.")
    add("images", nargs=2, type=Path, metavar="IMAGE")
    add(
        "--keypoints",
        nargs=2,
        type=Path,
        required=True,
        metavar="CSV",
        help="x and y in pixels, a file an image",
    )
    add(
        "--out",
        dest="file",
        type=Path,
        default=Path("matching.csv"),
        metavar="FILE.csv",
        help="a .png goes beside it",
    )
    add(
        "--run",
        type=Path,
        metavar="FOLDER",
        help="a results folder or one of its runs/train/* (default: untrained)",
    )
    add("--method", default="otgm", help="which method of a results folder (default: otgm)")
    add("--dataset", help="which training set of a results folder")
    add(
        "--backbone",
        default="dinov2-small",
        help="the backbone of an untrained match (default: dinov2-small)",
    )
    add("--weights", type=Path, metavar="PATH", help="the backbone's weights, in place of the model hub")

    add = command(
        _audit, "Rank a data set's annotations by suspicion, and find pictures in both train and test."
    )
    add("dataset", metavar="DATASET", help="a name, or your own table.csv")
    add(
        "--out",
        dest="file",
        type=Path,
        default=Path("audit.csv"),
        metavar="FILE.csv",
        help="default: audit.csv",
    )
    config_flags(add)

    add = command(_export, "Write a data set's frozen test pairs, without labels, for other code to match.")
    add("dataset", metavar="DATASET", help="a name, or your own table.csv")
    add("--out", dest="folder", type=Path, required=True, metavar="FOLDER")
    config_flags(add)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # tables hold signs that an ASCII terminal lacks
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    arguments = _parser().parse_args(words[:split], argparse.Namespace(snakemake=words[split + 1 :]))
    try:
        return arguments.handler(arguments)
    except (OtgmError, OSError) as error:
        print(f"otgm: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
