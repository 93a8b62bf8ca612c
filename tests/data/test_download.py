import hashlib
import io
import random
import socket
import sys
import tarfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from data_steps import fetch

from otgm.datasets import download, transfer
from otgm.datasets.catalogue import DATASETS, BuiltIn
from otgm.datasets.sources import Remote, Source
from otgm.errors import OtgmError
from otgm.files import read_json

FILES = {"Toy/a.txt": b"first", "Toy/b.txt": b"second"}
SOURCES = {name: import_module(entry.module).SOURCE for name, entry in DATASETS.items() if not entry.embedded}


def build_in(monkeypatch, source):
    monkeypatch.setitem(sys.modules, "toy", SimpleNamespace(SOURCE=source))
    monkeypatch.setitem(DATASETS, "toy", BuiltIn("toy", "Toy"))


def packed(name, files=FILES):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Mirror(BaseHTTPRequestHandler):
    """Serves /<behaviour>/<file name>."""

    def do_GET(self):
        self.server.asked.append(self.path)
        _, behaviour, name = self.path.split("/")
        if behaviour == "moody":
            self.play(self.server.files[name], self.server.script.pop(0) if self.server.script else "good")
            return
        if behaviour == "gone":
            self.send_error(404)
            return
        if behaviour == "silent":
            self.server.closing.wait()
            return
        body = {
            "html": b"<html>Please sign in</html>",
            "short": packed(name, {"Toy/a.txt": b"stale"}),
            "escaping": packed(name, FILES | {"../../../escaped.txt": b"outside"}),
        }.get(behaviour, self.server.files.get(name) or packed(name))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if behaviour == "cut" else body)

    def play(self, body, act):
        """Answer with a status, or with the range that is asked for, of which a fault sends 1,000 bytes."""
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if act == "no ranges":
            start = 0
        status = act if isinstance(act, int) else 416 if start >= len(body) else 206 if start else 200
        self.send_response(status)
        if status > 206:
            self.send_header("Retry-After", "3600" if status == 429 else "0")
            self.end_headers()
            return
        self.send_header("ETag", f'"{hashlib.md5(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        self.wfile.write(body[start : start + 1000] if act in ("cut", "stall") else body[start:])
        if act == "stall":
            self.server.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # held but not listening, so it refuses
        server.asked, server.files, server.closing = [], {}, threading.Event()
        server.script, server.starts, server.waits = [], [], waits
        ports = {"dead": dead.getsockname()[1]}
        server.at = lambda *kinds: [f"http://127.0.0.1:{ports.get(k, server.server_port)}/{k}" for k in kinds]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(params=["toy.zip", "toy.tgz"])
def archive(request, monkeypatch):
    build_in(monkeypatch, Source("Toy", (Remote(request.param, ()),), {"*.txt": 2}))
    return request.param


def fetched(tmp_path, mirrors=None, dataset="toy", out="out"):
    step = fetch(dataset, tmp_path / "data", tmp_path / out, mirrors)
    assert [read_json(step.folder / "location.json")["folder"]] == list(step.watched)
    return Path(*step.watched)


def place(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("dead", "no connection"),
        ("gone", "404"),
        ("cut", "the transfer was cut"),
        ("html", "not a whole zip or tar archive"),
        ("short", "holds 1 files like"),
        ("escaping", "outside the destination"),
    ],
)
def test_a_faulty_mirror_is_named_and_the_next_is_used(tmp_path, server, archive, fault, cause):
    with pytest.raises(OtgmError, match=cause) as error:
        fetched(tmp_path, server.at(fault))
    assert f"Put {archive}" in str(error.value) and f"in {tmp_path / 'data'}," in str(error.value)
    kept = (".lock", ".part", ".json") if fault == "cut" else (".lock",)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix not in kept] == []

    server.files[archive] = packed(archive)
    folder = fetched(tmp_path, server.at(fault, "good"))
    assert (folder / "a.txt").read_bytes() == b"first"
    assert read_json(folder / "sha256.json") == {archive: hashlib.sha256(server.files[archive]).hexdigest()}
    assert not list(tmp_path.rglob("escaped.txt")) and not list(tmp_path.rglob("*.partial"))


def test_a_silent_mirror_times_out(tmp_path, server, archive, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT", 0.2)
    with pytest.raises(OtgmError, match="no answer in time"):
        fetched(tmp_path, server.at("silent"))


@pytest.fixture
def large(server, monkeypatch):
    """A file without a checksum, which is not unpacked, so that only the transfer vouches for its bytes."""
    build_in(monkeypatch, Source("Toy", (Remote("x.bin", ()),)))
    monkeypatch.setattr(transfer, "TIMEOUT", 1)
    server.files["x.bin"] = random.Random(0).randbytes(10_000)
    return server.files["x.bin"]


@pytest.mark.parametrize(
    ("script", "starts"),
    [
        (["cut"] * 8, list(range(0, 9000, 1000))),  # more cuts than retries, but each gains something
        (["stall"], [0, 1000]),
        ([429, 503, "cut", 503, 429], [0, 0, 0, 1000, 1000, 1000]),
        (["cut", "no ranges"], [0, 1000]),
        (["cut", 416], [0, 1000, 0]),
    ],
)
def test_a_download_outlasts_a_moody_server(tmp_path, server, large, script, starts):
    server.script = list(script)
    assert (fetched(tmp_path, server.at("moody")) / "x.bin").read_bytes() == large
    assert server.starts == starts
    assert server.waits.count(transfer.LONGEST_WAIT) == script.count(429)


@pytest.mark.parametrize("changed", [False, True])
def test_the_next_run_resumes_unless_the_file_has_changed(tmp_path, server, large, changed):
    server.script = ["cut", *[503] * (1 + transfer.RETRIES)]
    with pytest.raises(OtgmError, match="503"):
        fetched(tmp_path, server.at("moody"))
    assert server.script == [] and max(server.waits) > 8
    server.starts, server.files["x.bin"] = [], large[::-1] if changed else large
    assert (fetched(tmp_path, server.at("moody")) / "x.bin").read_bytes() == server.files["x.bin"]
    assert server.starts == ([1000, 0] if changed else [1000])


def test_without_a_checksum_the_unpacked_content_is_checked(tmp_path, server, monkeypatch):
    for name, content in FILES.items():
        place(tmp_path / "known" / name, content)
    content = download.content_hash(tmp_path / "known/Toy", ["*.txt"])
    build_in(monkeypatch, Source("Toy", (Remote("toy.zip", ()),), {"*.txt": 2}, content))
    for other in (
        {"Toy/b.txt": b"Second"},
        {"Toy/a.txt": b"second", "Toy/b.txt": b"first"},
        {"Toy/c.txt": b""},
    ):
        server.files["toy.zip"] = packed("toy.zip", FILES | other)
        with pytest.raises(OtgmError, match="differ from those that otgm's results were made with"):
            fetched(tmp_path, server.at("good"))
    server.files["toy.zip"] = packed("toy.tgz", {"Toy/README": b"?", "Toy/._a.txt": b"?"} | FILES)
    assert (fetched(tmp_path, server.at("good")) / "b.txt").read_bytes() == b"second"


@pytest.mark.parametrize("dataset", ["willow", "lsp"])
def test_the_stated_content_is_that_of_the_real_files(data_dir, dataset):
    source = SOURCES[dataset]
    assert download.content_hash(data_dir / source.folder, source.counts) == source.content


def test_a_wrong_checksum_is_refused_and_whole_downloads_are_kept(tmp_path, server, monkeypatch):
    files = tuple(
        Remote(name, (), f"md5:{hashlib.md5(name.encode()).hexdigest()}") for name in ("x.gz", "y.gz")
    )
    build_in(monkeypatch, Source("Toy", files))
    server.files = {"x.gz": b"x.gz", "y.gz": b"tampered"}
    with pytest.raises(OtgmError, match=r"y\.gz.*does not match.*Put x\.gz.* in .*Toy\.$"):
        fetched(tmp_path, server.at("good"))
    server.files["y.gz"] = b"y.gz"
    assert (fetched(tmp_path, server.at("good")) / "y.gz").read_bytes() == b"y.gz"
    assert server.asked == ["/good/x.gz", "/good/y.gz", "/good/y.gz"]


def test_a_folder_or_archive_at_hand_is_used_as_it_is(tmp_path, server, archive):
    place(tmp_path / "data" / archive, packed(archive, {"Toy/a.txt": b"mine"}))
    (tmp_path / "data" / "Toy").mkdir()
    assert (fetched(tmp_path) / "a.txt").read_bytes() == b"mine"
    (tmp_path / "data" / archive).unlink()
    assert (fetched(tmp_path, server.at("good")) / "a.txt").read_bytes() == b"mine"
    assert server.asked == []


@pytest.mark.parametrize("cause", ["cannot be unpacked", "no file like"])
def test_a_bad_archive_at_hand_is_named_and_kept(tmp_path, archive, cause):
    content = packed(archive)[:60] if "unpacked" in cause else packed(archive, {"other/a.png": b"?"})
    place(tmp_path / "data" / archive, content)
    with pytest.raises(OtgmError, match=cause):
        fetched(tmp_path)
    assert (tmp_path / "data" / archive).read_bytes() == content
    assert not (tmp_path / "data" / "Toy").exists()


def test_a_read_only_data_directory_is_left_alone(tmp_path, archive, monkeypatch):
    place(tmp_path / "data" / archive, packed(archive))
    monkeypatch.setattr(download.os, "access", lambda *_: False)  # root ignores file modes
    assert fetched(tmp_path) == fetched(tmp_path) == tmp_path / "out" / "spare" / "Toy"
    assert [path.name for path in (tmp_path / "data").iterdir()] == [archive]


def test_two_runs_share_one_download_and_ignore_a_killed_one(tmp_path, server, archive):
    place(tmp_path / "data" / ".Toy.partial" / "unpacked" / "Toy" / "half.txt", b"")
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda out: fetched(tmp_path, server.at("good"), out=out), "ab")
    assert first == second and len(server.asked) == 1
    assert sorted(path.name for path in first.glob("*.txt")) == ["a.txt", "b.txt"]


def test_voc_is_assembled_from_its_three_files(tmp_path):
    images, keypoints, split = (remote.name for remote in SOURCES["voc"].files)
    contents = "TrainVal/VOCdevkit/VOC2011/JPEGImages/1.jpg", "annotations/cat/1_1.xml"
    for name, content in zip((images, keypoints), contents, strict=True):
        place(tmp_path / "data" / name, packed(name, {content: b"?"}))
    place(tmp_path / "data" / split, b"?")
    folder = fetched(tmp_path, dataset="voc")
    assert all((folder / name).is_file() for name in (*contents, split))


@pytest.mark.parametrize("dataset", SOURCES)
def test_without_downloads_the_message_says_which_file_to_put_where(tmp_path, dataset):
    with pytest.raises(OtgmError, match=r"downloads are off|by hand") as error:
        fetched(tmp_path, dataset=dataset)
    files = SOURCES[dataset].files
    assert all(remote.name in str(error.value) for remote in (files if len(files) <= 4 else files[:1]))
    assert str(tmp_path / "data" / SOURCES[dataset].folder) in str(error.value)
    assert not (tmp_path / "data").exists()
