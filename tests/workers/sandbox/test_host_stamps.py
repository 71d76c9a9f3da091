import time

from workers.sandbox import host_stamps
from workers.sandbox.host_view import HostView


def test_a_large_mount_is_stamped_only_on_request_or_after_long_work_that_it_outlasted(tmp_path, monkeypatch):
    monkeypatch.setattr(host_stamps, "MOST_FILES_UNASKED", 2)
    for name in "abc":
        (tmp_path / name).touch()
    stamps, view = host_stamps.HostStamps(), HostView.of([tmp_path], [])
    assert (stamps.recent(view, []), stamps.after(view, [], 60)) == (None, None)
    later = time.time() + 100
    monkeypatch.setattr(time, "time", lambda: later)
    assert stamps.after(view, [], 0.001) is None
    assert stamps.after(view, [], 60) == stamps.now(view, []) is not None


def test_a_hidden_folder_counts_only_by_being_hidden(tmp_path):
    (own := tmp_path / "own").mkdir()
    stamps, view = host_stamps.HostStamps(), HostView.of([tmp_path], [])
    before = stamps.now(view, [str(own)])
    (own / "out").touch()
    assert before == stamps.now(view, [str(own)]) != stamps.now(view, [])
