"""`make install` gives uv the index that pip would have used."""

import runpy

import pytest

from tests.support.paths import ROOT


@pytest.fixture
def translate(tmp_path, monkeypatch):
    script = runpy.run_path(str(ROOT / "scripts/install.py"))
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(file := tmp_path / "pip.conf"))

    def translate(text):
        file.write_text(text)
        return script["for_uv"](script["find_pip"]()[1])

    return translate


@pytest.mark.skipif(not (ROOT / ".venv/bin/python").exists(), reason="it asks the pip of `make install`")
def test_pips_settings_reach_uv_or_else_pip_installs(translate, monkeypatch):
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://a.example\nhttps://b.example")
    monkeypatch.setenv("PIP_QUIET", "1")
    text = "[install]\nindex-url = https://me:word@c.example\n[global]\nindex-url = https://d.example\n"
    flags, variables = translate(f"{text}extra-index-url = https://e.example\n")
    assert variables["UV_DEFAULT_INDEX"] == "https://me:word@c.example" and "word" not in str(flags)
    assert variables["UV_INDEX"] == "https://a.example https://b.example"
    assert translate("[global]\nno-index = true\n") is None
