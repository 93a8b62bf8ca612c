"""Where the data sets are published. A checksum is listed only where a public source gives one."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Remote:
    name: str
    bases: tuple[str, ...]  # addresses to which the name is appended, tried in turn
    checksum: str | None = None

    @property
    def is_archive(self) -> bool:
        return self.name.endswith((".zip", ".tar", ".tar.gz", ".tgz"))


@dataclass(frozen=True)
class Source:
    folder: str
    files: tuple[Remote, ...]
    counts: dict[str, int] = field(default_factory=dict)  # least number of files that match each pattern


_PYGMTOOLS = "https://huggingface.co/heatingma/pygmtools/resolve/main/"
_THINKMATCH = (
    "https://raw.githubusercontent.com/Thinklab-SJTU/ThinkMatch/c68c26fbd1912237dafdcfdbb1c66e1ee13ed9ac/"
)


def _idx_files(base: str, images_md5: str, labels_md5: str) -> tuple[Remote, ...]:
    return (
        Remote("t10k-images-idx3-ubyte.gz", (base,), f"md5:{images_md5}"),
        Remote("t10k-labels-idx1-ubyte.gz", (base,), f"md5:{labels_md5}"),
    )


SOURCES = {
    "willow": Source(
        "WILLOW-ObjectClass",
        (
            Remote(
                "WILLOW-ObjectClass_dataset.zip",
                ("http://www.di.ens.fr/willow/research/graphlearning/", _PYGMTOOLS),
            ),
        ),
        {"*/*.png": 305, "*/*.mat": 305},
    ),
    "cub": Source(
        "CUB_200_2011",
        (
            Remote(
                "CUB_200_2011.tgz",
                ("https://data.caltech.edu/records/65de6-vp158/files/",),
                "md5:97eceeb196236b17998738112f37df78",
            ),
        ),
        {"images/*/*.jpg": 11_788},
    ),
    "spair71k": Source(
        "SPair-71k",
        (Remote("SPair-71k.tar.gz", ("https://cvlab.postech.ac.kr/research/SPair-71k/data/", _PYGMTOOLS)),),
        {"JPEGImages/*/*.jpg": 1_800, "ImageAnnotation/*/*.json": 1_800, "PairAnnotation/*/*.json": 70_958},
    ),
    "voc": Source(
        "PascalVOC",
        (
            Remote(
                "VOCtrainval_25-May-2011.tar",
                ("http://host.robots.ox.ac.uk/pascal/VOC/voc2011/", _PYGMTOOLS),
                "md5:6c3384ef61512963050cb5d687e5bf1e",
            ),
            Remote(
                "voc2011_keypoints_Feb2012.tgz",
                ("https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/shape/poselets/", _PYGMTOOLS),
            ),
            Remote(
                "voc2011_pairs.npz",
                (_THINKMATCH + "data/PascalVOC/",),
                "sha256:ef2f8767c15a13db9694268e6a00fd8ddaf06687b733d4d50d9acf4f87469179",
            ),
        ),
        {"annotations/*/*.xml": 18_553 + 4_645},
    ),
    "mnist": Source(
        "mnist",
        _idx_files(
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Source(
        "fashion-mnist",
        _idx_files(
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
    "coil-20": Source(
        "coil-20-proc",
        (
            Remote(
                "coil-20-proc.zip",
                ("https://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100/coil-20/",),
            ),
        ),
        {"obj*.png": 1_440},
    ),
}
