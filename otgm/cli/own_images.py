"""The commands for people's own images and labels. Libraries are imported late, as in `commands`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from otgm.cli.arguments import add_config_flags, add_origin_flag, one_dataset

_DATASET_HELP = "a name, or your own annotation file or DeepLabCut project"
_WEIGHTS_HELP = "the backbone's weights, in place of the model hub"


def place_flags(parser: ArgumentParser) -> None:
    add, teacher = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    labels = "a table, a wide table, TPS, COCO, or a DeepLabCut file or project; a later file wins"
    teacher("--labels", action="extend", nargs="+", type=Path, metavar="FILE", help=labels)
    teacher("--model", type=Path, help="a file that --save wrote")
    add(
        "--images",
        action="extend",
        nargs="+",
        type=Path,
        required=True,
        metavar="PATH",
        help="images or folders",
    )
    add("--out", dest="file", type=Path, required=True, metavar="FILE", help=".csv, .tps or .json (COCO)")
    formats = ("table", "wide", "deeplabcut", "tps", "coco")
    add("--format", type=str.lower, choices=formats, help="default: by the suffix; .csv is our table")
    add_origin_flag(parser)
    add("--save", type=Path, metavar="MODEL", help="keep what was learned, as one file")
    add("--backbone", default="dinov2-small", help="a DINOv2 (default: dinov2-small)")
    add("--weights", type=Path, metavar="PATH", help=_WEIGHTS_HELP)


def place(arguments: Namespace) -> int:
    from otgm.tools.place.files import place_files

    return place_files(arguments)


def _add_run_flags(parser: ArgumentParser, required: bool) -> None:
    add = parser.add_argument
    add(
        "--run",
        type=Path,
        required=required,
        metavar="FOLDER",
        help="a results folder, or one of its runs/train/*",
    )
    add("--method", help="which method of a results folder (default: its only one, or else otgm)")
    add("--dataset", help="which training set of a results folder")
    add("--experiment", help="which experiment of a results folder; `partial` leaves points unmatched")


def match_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="*", type=Path, metavar="IMAGE")
    add(
        "--keypoints",
        nargs="+",
        type=Path,
        default=[],
        metavar="CSV",
        help="x and y in pixels, a file an image",
    )
    add(
        "--pairs",
        type=Path,
        metavar="CSV",
        help="many pairs: source, target, source_keypoints, target_keypoints",
    )
    add(
        "--out",
        dest="file",
        type=Path,
        default="matching.csv",
        metavar="FILE.csv",
        help="a .png goes beside it",
    )
    add("--tracks", action="store_true", help="write a row for each point, as with more than two images")
    add("--model", type=Path, help="a file that `otgm save` wrote; without it or --run, nothing is trained")
    _add_run_flags(parser, required=False)
    add("--code", type=Path, metavar="FILE.py", help="your own method's file, for a model or a copied run")
    add("--backbone", default="dinov2-small", help="of an untrained match (default: dinov2-small)")
    add("--weights", type=Path, metavar="PATH", help=_WEIGHTS_HELP)


def match(arguments: Namespace) -> int:
    from otgm.tools.match.files import match_files, match_listed_pairs

    if arguments.pairs:
        return match_listed_pairs(arguments)
    print(match_files(arguments))
    return 0


def save_flags(parser: ArgumentParser) -> None:
    _add_run_flags(parser, required=True)
    parser.add_argument("--out", dest="file", type=Path, required=True, metavar="MODEL")


def save(arguments: Namespace) -> int:
    from otgm.tools.match.files import chosen_run
    from otgm.tools.match.saved import save_run

    print(save_run(chosen_run(arguments) or arguments.run, arguments.file))
    return 0


def audit_flags(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help=_DATASET_HELP)
    add_origin_flag(parser)
    parser.add_argument(
        "--out", dest="file", type=Path, default="audit.csv", metavar="FILE.csv", help="default: audit.csv"
    )
    add_config_flags(parser)


def audit(arguments: Namespace) -> int:
    from otgm.tools import audit

    print(audit.audit(one_dataset(arguments), arguments.file))
    return 0


def export_flags(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help=_DATASET_HELP)
    add_origin_flag(parser)
    parser.add_argument("--out", dest="folder", type=Path, required=True, metavar="FOLDER")
    add_config_flags(parser)


def export(arguments: Namespace) -> int:
    from otgm.data.export import export_pairs
    from otgm.tools.one_dataset import OneDataset

    data = OneDataset(one_dataset(arguments), paired=True)
    with data.locked():
        export_pairs(data.prepared(), arguments.folder)
    print(f"Wrote the frozen pairs and the training data to {arguments.folder}.")
    return 0


COMMANDS = [
    (place, place_flags, "Learn keypoints from a few labelled images, and place them on others."),
    (audit, audit_flags, "Find the labels of a data set that look wrong, and pictures that it holds twice."),
    (match, match_flags, "Match the keypoints of two or more images, without labels."),
    (save, save_flags, "Keep a trained matcher as one file, for `otgm match --model`."),
    (export, export_flags, "Write a data set's frozen test pairs, without labels, for other code to match."),
]
