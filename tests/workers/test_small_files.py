import hashlib

from mission.domain.records import Blob
from tests.support.inline_roles import MemoryStore
from workers import small_files
from workers.scratch import Scratch


def test_a_cache_keeps_few_small_files_and_all_that_are_large_in_use_or_in_no_store(tmp_path, monkeypatch):
    scratch = Scratch(tmp_path, store := MemoryStore())

    def fetch(data):
        store[name := hashlib.sha256(data).hexdigest()] = data
        return scratch.fetch(Blob(sha256=name, size=len(data)))

    monkeypatch.setattr(small_files, "MOST_KEPT", 5)
    monkeypatch.setattr(small_files, "SWEEP_SECONDS", 0)
    with scratch.temporary([b"damaged"], executable=False) as temporary:
        large, small = fetch(bytes(small_files.SMALL_BYTES)), [fetch(b"%d" % n) for n in range(20)]
        assert all(path.exists() for path in small)
        monkeypatch.setattr(small_files, "IN_USE_SECONDS", 0)
        fetch(b"one more")
        assert sum(path.exists() for path in small) == 5
        assert large.exists()
        assert scratch.fetch(temporary).read_bytes() == b"damaged"
    assert fetch(b"0").read_bytes() == b"0"
