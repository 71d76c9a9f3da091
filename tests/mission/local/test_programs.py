"""Finding the machine's own programs."""

import os
import subprocess

from mission.local import programs


def test_debians_redis_server_is_started_by_its_own_name(tmp_path, monkeypatch):
    real = programs.ensure("redis-server")
    (checker := tmp_path / "redis-check-rdb").write_text(f'#!/bin/bash\nexec -a "$0" {real} "$@"\n')
    checker.chmod(0o755)
    (tmp_path / "redis-server").symlink_to(checker.name)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    options = ["--port", "0"]
    said = subprocess.run([programs.find("redis-server"), *options], cwd=tmp_path, capture_output=True, text=True)
    assert "Configured to not listen anywhere" in said.stdout
