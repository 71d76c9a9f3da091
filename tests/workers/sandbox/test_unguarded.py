"""What Landlock itself doesn't guard, and a mount would: a file's times, and whether a file exists."""

from pathlib import Path

import pytest

from tests.support.sandboxes import Box, require


@pytest.fixture
def box(tmp_path):
    require("landlock")
    return Box("landlock", tmp_path)


def test_touching_dev_null_succeeds_and_leaves_the_hosts_as_it_is(box):
    before = Path("/dev/null").stat().st_ctime_ns
    assert box.output("touch /dev/null; touch -d @5 /dev/null 2>/dev/null || echo refused") == "refused\n"
    assert Path("/dev/null").stat().st_ctime_ns == before
