import hashlib
import os
import time
from pathlib import Path

import pytest

from mission.intake import hash_cache
from mission.intake.submission import Intake
from tests.support.missions import simple


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Return a function that admits a mission, checks its input's hash, and says whether the input was hashed."""
    monkeypatch.setattr(hash_cache, "LEAST_BYTES", 1)
    monkeypatch.setattr(hash_cache, "SETTLED_SECONDS", 0)
    monkeypatch.setattr(hash_cache, "_file_system", lambda path: "ext4")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/in").write_text("one")
    calls, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: calls.append(1) or file_digest(*given))

    def read():
        calls.clear()
        # Here, and not for a minute, is the wait for the clock to move on.
        time.sleep(0.02)
        with Intake(tmp_path / "home", folder=tmp_path).read(simple(top={"inputs": "data/"})) as given:
            expected = hashlib.sha256((tmp_path / "data/in").read_bytes()).hexdigest()
            assert given.request.inputs["data/in"].sha256 == expected
        return bool(calls)

    return read


def test_an_input_is_hashed_again_only_if_it_may_have_changed(read, tmp_path):
    assert [read(), read()] == [True, False]
    before = (file := tmp_path / "data/in").stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [read(), read()] == [True, False]
    (kept,) = (tmp_path / "home/hashes").iterdir()
    kept.write_bytes(kept.read_bytes()[:-6] + b'xxxx"}')
    assert [read(), read()] == [True, False]


def test_an_edit_within_one_tick_of_the_clock_is_seen(read, tmp_path, monkeypatch):
    monkeypatch.setattr(hash_cache, "SETTLED_SECONDS", 60)
    monkeypatch.setattr(hash_cache, "_key", lambda status: "times that are too coarse to tell")
    assert read()
    (tmp_path / "data/in").write_text("two")
    assert read()


def test_nothing_is_kept_of_a_file_system_whose_times_may_not_move(read, tmp_path, monkeypatch):
    monkeypatch.setattr(hash_cache, "_file_system", lambda path: "fuse.sshfs")
    assert read() and read() and not (tmp_path / "home").exists()


def test_a_path_is_on_its_nearest_mount(tmp_path):
    assert hash_cache._file_system(Path("/proc/self/status")) == "proc" != hash_cache._file_system(tmp_path)
