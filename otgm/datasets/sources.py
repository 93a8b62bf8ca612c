"""How a data set says where it is published. A checksum is listed only where a public source gives one."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Remote:
    name: str
    bases: tuple[str, ...]  # addresses to which the name is appended, tried in turn
    checksum: str | None = None
    published_as: str = ""  # what is appended to an address, if not the name

    def address(self, base: str) -> str:
        return base + (self.published_as or self.name)

    @property
    def is_archive(self) -> bool:
        return self.name.endswith((".zip", ".tar", ".tar.gz", ".tgz"))


@dataclass(frozen=True)
class Source:
    folder: str
    files: tuple[Remote, ...]
    counts: dict[str, int] = field(default_factory=dict)  # least number of files that match each pattern
    content: str = ""  # `content_hash` of those files, measured on the copy that our results were made with
    by_hand: str = ""  # what to do, for a set that has no address to download from


PYGMTOOLS = "https://huggingface.co/heatingma/pygmtools/resolve/main/"


def on_github(repository: str, commit: str, folder: str, checksums: str) -> tuple[Remote, ...]:
    """The files that `checksums/<checksums>` lists, a line each: sha256, name, and perhaps its name there."""
    base = f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}"
    lines = (Path(__file__).parent / "checksums" / checksums).read_text().splitlines()
    return tuple(
        Remote(name, (base,), f"sha256:{digest}", *there) for digest, name, *there in map(str.split, lines)
    )
