"""Finding programs, ports and processes on this machine."""

import os
import secrets
import shutil
import socket

import psutil
import pytest


def optional_program(program):
    """Find a program that CI installs, and skip the test on a machine that lacks it."""
    if not (path := shutil.which(program)):
        assert not os.environ.get("REQUIRE_EXTRAS"), f"{program} is missing"
        pytest.skip(f"{program} is not installed; .ci/run installs it")
    return path


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def unique_sleep_argument():
    """An argument for `sleep` that no other process has."""
    return f"600.{secrets.randbelow(10**9)}"


def sleep_processes(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]
