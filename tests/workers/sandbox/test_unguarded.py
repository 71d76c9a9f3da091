"""What Landlock itself doesn't guard, and a mount would: a file's times, whether a file exists, and /proc."""

import hashlib
from pathlib import Path

import pytest

from tests.support.missions import first_failure, simple
from tests.support.sandboxes import Box, require


@pytest.fixture
def box(tmp_path):
    require("landlock")
    return Box("landlock", tmp_path)


def test_touching_dev_null_succeeds_and_leaves_the_hosts_as_it_is(box):
    before = Path("/dev/null").stat().st_ctime_ns
    assert box.output("touch /dev/null; touch -d @5 /dev/null 2>/dev/null || echo refused") == "refused\n"
    assert Path("/dev/null").stat().st_ctime_ns == before


def test_a_fixture_cannot_be_guessed_by_asking_whether_the_cache_has_its_hash(memory):
    """A check's folder is beside the cache, and its path can reach a task through feedback."""
    require("landlock")
    memory.roles.sandbox = "landlock"
    name = hashlib.sha256(b"42").hexdigest() + "-2"
    exists = "import os, sys; os.stat(sys.argv[1], dir_fd=os.open('.', 0))"
    guess = f"""python3 -Sc "{exists}" $HOME/../../cache/{name} 2>/dev/null && exit 1; grep ok out.txt"""
    status = memory.run(simple(checks=[{"run": guess}], top={"fixtures": "answer"}), {"answer": "42"})
    assert status.outcome == "verified", first_failure(status)


def test_a_setting_of_the_kernel_that_only_root_may_read_is_not_shown(box):
    """Some of those are keys. This one is harmless, and has the same mode."""
    tries = [f"open('/proc/sys/vm/{name}')" for name in ("overcommit_memory", "mmap_rnd_bits")]
    assert box.succeeding(tries) == tries[:1]
