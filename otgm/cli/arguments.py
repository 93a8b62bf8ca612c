"""The flags that several commands share, and the config that they make."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otgm.config.layers import Layer
    from otgm.config.schema import Config

FILTERS = ("datasets", "methods", "experiments")
_CONFIG_FLAGS = ("preset", "data_dir", "out", *FILTERS, "seeds")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_config_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", help="demo, full (the default) or paper")
    add("--config", type=Path, metavar="FILE", help="a YAML file that changes the preset")
    add("--data-dir", metavar="D", help="where the data sets lie (default: $OTGM_DATA, else a user cache)")
    add(
        "--set",
        dest="settings",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="one config key, such as training.steps=60; it wins over the file",
    )


def add_filters(parser: ArgumentParser, kinds: tuple[str, ...] = FILTERS) -> None:
    for name in kinds:
        parser.add_argument(f"--{name}", nargs="+", metavar="NAME", help=f"only these {name}")


def add_workflow_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--seeds", nargs="+", type=int, metavar="N")
    add("--out", metavar="O", help="the results folder (default: results/<preset>)")
    add("--cores", type=positive, metavar="N", help="default: all")
    add("--dry-run", action="store_true", help="list the jobs, and run nothing")


def origin(arguments: Namespace) -> str:
    """What to name in a message about the config."""
    return " or ".join(filter(None, [str(arguments.config or ""), "--set" if arguments.settings else ""]))


def user_layer(arguments: Namespace, **overrides: Any) -> "Layer":
    from otgm.config.layers import as_layer, merged, read_layer, setting_layer

    flags = {
        flag: value for flag, value in vars(arguments).items() if flag in _CONFIG_FLAGS and value is not None
    }
    layers = [read_layer(arguments.config)] if arguments.config else []
    layers += [as_layer(flags | overrides, Path.cwd()), *map(setting_layer, arguments.settings)]
    return reduce(merged, layers, {})


def add_origin_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--origin",
        type=str.lower,
        choices=("top", "bottom"),
        default="top",
        help="where y starts in a wide table (default: top)",
    )


def _is_a_path(name: str) -> bool:
    """A built-in set's name wins over a folder of that name, which `./` selects."""
    from otgm.datasets.catalogue import DATASETS

    if Path(name).is_file():
        return "." in name
    return name.lower() not in DATASETS and (
        "/" in name or any((Path(name) / each).exists() for each in ("config.yaml", "labeled-data"))
    )


def one_dataset(arguments: Namespace) -> "Config":
    """The config that selects only the command's data set: a name, or a file of annotations."""
    from otgm.config.loading import blaming, load_config

    name = arguments.dataset
    if name.lower().endswith((".csv", ".tsv", ".txt", ".json", ".tps")) or _is_a_path(name):
        own = {"table": name, "origin": arguments.origin}
        user = user_layer(arguments, datasets={"table": own}, select={"datasets": ["table"]})
    else:
        user = user_layer(arguments, datasets=[name])
    with blaming(origin(arguments)):
        return load_config([user])
