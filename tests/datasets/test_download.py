import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

import pytest

from kgreason.datasets import DownloadError
from kgreason.datasets.download import cache_folder, fetch, read_members
from kgreason.datasets.sources import SHA256
from kgreason.errors import InputError

FILE, CONTENT = "owner/repository/commit/train.txt", b"ann\taunt\tbob\n"


@pytest.fixture(autouse=True)
def known_file(monkeypatch):
    monkeypatch.setitem(SHA256, FILE, hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def server(monkeypatch):
    """A mirror on the loopback interface, which answers with its `status` and `body`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = [], 200, CONTENT
        monkeypatch.setenv("KGREASON_MIRROR", f"http://127.0.0.1:{server.server_port}/data/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_and_quietly(server, tmp_path, capfd):
    assert fetch(FILE, tmp_path).read_bytes() == CONTENT
    assert fetch(FILE, tmp_path).read_bytes() == CONTENT
    assert server.requests == [f"/data/{FILE}"]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [(404, CONTENT, "404"), (200, CONTENT[:5], "Incomplete"), (200, CONTENT.upper(), "SHA256")],
)
def test_a_failed_download_poisons_nothing(server, tmp_path, status, body, cause):
    server.status, server.body = status, body
    with pytest.raises(DownloadError, match=f"train.txt.*{cause}.*KGREASON_MIRROR"):
        fetch(FILE, tmp_path)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
    server.status, server.body = 200, CONTENT
    assert fetch(FILE, tmp_path).read_bytes() == CONTENT


def test_a_damaged_cache_is_mended(server, tmp_path):
    fetch(FILE, tmp_path).write_bytes(CONTENT[:5])
    assert fetch(FILE, tmp_path).read_bytes() == CONTENT


@pytest.mark.parametrize("spelling", ["my mirror", "./my mirror/", "~/my mirror", "{uri}"])
def test_a_folder_as_the_mirror(tmp_path, monkeypatch, spelling):
    original = tmp_path / "my mirror" / FILE
    original.parent.mkdir(parents=True)
    original.write_bytes(CONTENT)
    original.chmod(0o444)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KGREASON_MIRROR", spelling.format(uri=(tmp_path / "my mirror").as_uri()))
    assert fetch(FILE, tmp_path / "cache").read_bytes() == original.read_bytes() == CONTENT

    monkeypatch.setenv("KGREASON_MIRROR", "gone")
    assert fetch(FILE, tmp_path / "cache").read_bytes() == CONTENT
    with pytest.raises(DownloadError, match=r"gone/owner.*No such file.*KGREASON_MIRROR"):
        fetch(FILE, tmp_path / "other cache")


def test_a_cache_that_cannot_be_made(server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KGREASON_HOME", str(tmp_path / "file"))
    assert cache_folder() == tmp_path / "file"
    with pytest.raises(DownloadError, match="KGREASON_HOME"):
        fetch(FILE, cache_folder())


def make_archive(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["data.zip", "data.tar.gz"])
def test_an_archive_writes_nothing(tmp_path, monkeypatch, name):
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.chdir(cache)
    members = dict.fromkeys(["train.txt", "../escaped", str(tmp_path / "absolute")], CONTENT)
    archive = make_archive(cache / name, members)
    assert read_members(archive, ["train.txt"]) == [CONTENT]
    assert sorted(tmp_path.rglob("*")) == [cache, archive]


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    (tmp_path / "private").write_text("private")
    link = tarfile.TarInfo("train.txt")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private")
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as archive:
        archive.addfile(link)
    with pytest.raises(DownloadError, match="damaged or incomplete"):
        read_members(tmp_path / "data.tar.gz", ["train.txt"])


@pytest.mark.parametrize("name", ["data.zip", "data.tar.gz"])
def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr("kgreason.io.limits.MAX_BYTES", 2**20)
    archive = make_archive(tmp_path / name, {"train.txt": bytes(2**20 + 1)})
    with pytest.raises(InputError, match="larger than 1 MiB"):
        read_members(archive, ["train.txt"])
    assert not archive.exists()
