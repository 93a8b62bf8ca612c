import shutil

import numpy as np
import pytest
from annotation_files import saved
from PIL import Image

from otgm.datasets.labels import read_labels
from otgm.errors import OtgmError

POINTS = {"a.jpg": {"1": (290, 150), "2": (100.5, 260)}, "b.jpg": {"2": (200, 50)}}
TPS = "LM=2\n290. 150.\n100.5 40\nIMAGE=a.jpg\nSCALE=0.5\nLM=2\n-1 -1\n200 250\nIMAGE=b.jpg\n"


@pytest.fixture
def folder(tmp_path):
    for name in POINTS:
        Image.new("L", (400, 300)).save(tmp_path / name)
    return tmp_path


def points_of(path, **how):
    return {item.image: item.keypoints for item in read_labels(path, **how).objects}


@pytest.mark.parametrize(
    "text",
    [
        TPS,
        TPS.lower().replace("\n", "\r\n\r\n"),
        TPS.replace("100.5 40", "100,50000\t40,00000"),
        TPS.replace("IMAGE=", "IMAGE=C:\\Users\\me\\wings\\"),
        TPS.replace("IMAGE=a", "CURVES=1\nPOINTS=2\n5 5\n9 9\nIMAGE=a"),
        TPS.replace("IMAGE=", "ID=").replace(".jpg", ""),
    ],
)
def test_tps_counts_y_from_the_bottom_however_it_is_saved(folder, text):
    assert points_of(saved(text, folder / "wings.TPS")) == POINTS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("LM=2\n290", "LM3=2\n290", "line 1: LM3= starts landmarks in 3-D"),
        ("100.5 40\n", "", "line 1: LM=2 needs 4 numbers"),
        ("100.5", "1oo", "line 3: '1oo' is not a number"),
        ("LM=2\n-1 -1\n", "LM=1\n", "has 1 landmarks"),
        ("b.jpg", "c.jpg", "c.jpg"),
    ],
)
def test_a_faulty_tps_is_refused_with_the_cause(folder, old, new, message):
    with pytest.raises(OtgmError, match=message):
        read_labels(saved(TPS.replace(old, new), folder / "wings.tps"))


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ("id,X1,Y1,X2,Y2\na.jpg,290,150,100.5,260\nb.jpg,,,200,50\n", "top"),
        ("Y2,X2,Y1,X1,id\n-,-,-,-,\n260,100.5,150,290,a.jpg\n50,200,,,b.jpg\n", "top"),
        ("id,X1,Y1,X2,Y2\na,290,150,100.5,40\nb,NA,NA,200,250\n", "bottom"),
        ("My wings\n\nsex;File;1_x;1_y;2_x;2_y\nf;a.jpg;290;150;100,5;260\nm;b.jpg;-1;-1;200;50\n", "top"),
    ],
)
def test_a_wide_table(folder, text, origin):
    assert points_of(saved(text, folder / "wings.csv"), origin=origin) == POINTS
    assert read_labels(folder / "wings.csv").names == ["1", "2"]


def test_the_two_files_of_the_fly_wings_agree(data_dir):
    if not (data_dir / "fly-wings").is_dir():
        pytest.skip("fly-wings is not in the data directory")
    tps = points_of(data_dir / "fly-wings" / "wings.tps")
    wide = points_of(data_dir / "fly-wings" / "wings.csv", origin="bottom")
    shared = sorted(tps.keys() & wide.keys())
    assert len(shared) > 50
    assert np.allclose(*([list(own[image].values()) for image in shared] for own in (tps, wide)))


def test_a_deeplabcut_project_joins_its_videos_wherever_it_was_made(folder):
    saved("project_path: /somewhere/else\nscorer: me\n", folder / "project" / "config.yaml")
    for video, scorer, x in (("one", "me", 210), ("one", "other", 5), ("two", "me", 220)):
        header = f"scorer,{scorer},{scorer}\nbodyparts,nose,nose\ncoords,x,y\n"
        frames = folder / "project" / "labeled-data" / video
        saved(f"{header}labeled-data/{video}/a.jpg,{x},160\n", frames / f"CollectedData_{scorer}.csv")
        shutil.copy(folder / "a.jpg", frames)
    assert points_of(folder / "project") == {
        "labeled-data/one/a.jpg": {"nose": (210, 160)},
        "labeled-data/two/a.jpg": {"nose": (220, 160)},
    }
    with pytest.raises(OtgmError, match="no DeepLabCut project"):
        read_labels(folder)
