"""System V shared memory is a command's own, in either sandbox."""

import ctypes
import secrets

import pytest

from tests.support.sandboxes import Box, require

ATTACH = """
libc = ctypes.CDLL(None, use_errno=True)
libc.shmat.restype = ctypes.c_long
def attach(number):
    if (address := libc.shmat(number, None, 0)) < 0:
        raise OSError(ctypes.get_errno(), "shmat")
    return (ctypes.c_char * 1).from_address(address)
def attaches(number):
    c("shmctl", number, 2, status := ctypes.create_string_buffer(112))
    return struct.unpack_from("Q", status, 88)[0]
"""


def test_processes_share_a_segment_by_its_key_and_none_is_left_on_the_host(box):
    source = f"""{ATTACH}
made = c("shmget", 7, 56, 0o3600)
assert libc.shmget(7, 56, 0o3600) < 0 and libc.shmget(7, 9999, 0) < 0 and libc.shmget(8, 56, 0) < 0
if not os.fork():
    attach(c("shmget", 7, 0, 0)).raw = b"x"
    os._exit(0)
os.wait()
assert (attaches(made), attach(made).raw, attaches(made)) == (0, b"x", 1)
c("shmctl", made, 0, None)
assert libc.shmget(7, 0, 0) < 0
c("shmget", 7, 54321, 0o1600)
"""
    box.python(source)
    with open("/proc/sysvipc/shm") as segments:  # noqa: PTH123
        assert not [line for line in segments if line.split()[3] == "54321"]


def test_a_segment_of_the_hosts_can_be_neither_attached_nor_removed(box):
    libc = ctypes.CDLL(None)
    assert (number := libc.shmget(secrets.randbelow(2**30) + 1, 4096, 0o3600)) >= 0
    try:
        assert box.succeeding([f"{ATTACH}attach({number})", f"c('shmctl', {number}, 0, None)"]) == []
    finally:
        assert libc.shmctl(number, 0, None) == 0


def test_under_landlock_there_is_little_of_it_and_the_log_says_so(tmp_path):
    require("landlock")
    box = Box("landlock", tmp_path)
    assert box.python("print(sum(ctypes.CDLL(None).shmget(0, 1, 0o600) >= 0 for _ in range(99)))") == "64\n"
    with pytest.raises(AssertionError, match="much System V shared memory"):
        box.python("c('shmget', 0, 2**21, 0o600)")
