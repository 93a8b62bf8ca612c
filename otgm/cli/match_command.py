"""`otgm match`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

SUMMARY = "Match the keypoints of two or more images, without labels."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="+", type=Path, metavar="IMAGE")
    add(
        "--keypoints",
        nargs="+",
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
    add("--tracks", action="store_true", help="write a row for each point, as with more than two images")
    add("--method", default="otgm", help="which method of a results folder (default: otgm)")
    add("--dataset", help="which training set of a results folder")
    add(
        "--experiment",
        help="which experiment of a results folder; a run of `partial` leaves points unmatched",
    )
    add(
        "--backbone",
        default="dinov2-small",
        help="the backbone of an untrained match (default: dinov2-small)",
    )
    add("--weights", type=Path, metavar="PATH", help="the backbone's weights, in place of the model hub")


def main(arguments: Namespace) -> int:
    from otgm.cli.match_files import match_files
    from otgm.match import find_run

    run = arguments.run and find_run(arguments.run, arguments.method, arguments.dataset, arguments.experiment)
    print(match_files(arguments, run))
    return 0
