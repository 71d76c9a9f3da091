"""Quoting pages in other encodings, and PDFs."""

import zlib
from types import SimpleNamespace

import pytest

from mission.domain.mission_file import Check
from tests.support.missions import first_failure, simple
from tests.support.services import Response
from workers import page_text, pdf_text

FRENCH, RUSSIAN, JAPANESE = "It\u2019s a caf\xe9", "Мост открыли для движения в прошлом году", "橋は①番です"


def pdf(drawing):
    """A PDF of one page. In its font's encoding, the byte 0o256 is the ligature of `f` and `i`."""
    content = zlib.compress(b"BT /F 12 Tf 14 TL 50 700 Td %s ET" % drawing)
    font = b"<< /Type /Font /Subtype /Type1 /BaseFont /Times-Roman /Encoding /StandardEncoding >>"
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R /Resources << /Font << /F %s >> >> >>"
        % font,
        b"<< /Length %d /Filter /FlateDecode >>\nstream\n%s\nendstream" % (len(content), content),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<< /Root 1 0 R >>\n%%EOF\n"


PAPER = pdf(rb"(The \256rst bridge was un-) Tj T* (safe, as is well-) Tj T* (known to) Tj T* (all.) Tj")


def is_quoted(words, text):
    context = SimpleNamespace(source_text={"p": text}.get, source_names=list)
    return Check(citations=True).kind.problem(f'[^1]: p "{words}"', context) is None


@pytest.mark.parametrize("kind", ["text/html", "text/plain"])
@pytest.mark.parametrize(
    ("words", "data", "charset"),
    [
        (FRENCH, FRENCH.encode("cp1252"), "ISO-8859-1"),
        (FRENCH, FRENCH.encode("cp1252"), "us-ascii"),
        (FRENCH, FRENCH.encode("cp1252"), None),
        (FRENCH, FRENCH.encode() + b" \xff", "utf-8"),
        (FRENCH, FRENCH.encode(), "no-such-charset"),
        (FRENCH, FRENCH.encode("utf-16"), "utf-8"),
        (RUSSIAN, RUSSIAN.encode("cp1251"), None),
        (RUSSIAN, b"<meta charset=koi8-r> " + RUSSIAN.encode("koi8-r"), None),
        (JAPANESE, JAPANESE.encode("cp932"), "Shift_JIS"),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(kind, words, data, charset):
    assert is_quoted(words, page_text.text(data, f"{kind}; charset={charset}" if charset else kind))


def test_other_bytes_are_not_taken_for_text():
    with pytest.raises(ValueError, match="not text"):
        page_text.text(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png")


@pytest.mark.parametrize(
    ("text", "true", "false"),
    [
        ("it is un-\nsafe now", ["is unsafe now", "is un-safe", "is un- safe"], ["safe now", "it is un", "is un safe"]),
        ("it is un\xad\nsafe", ["is unsafe"], ["safe"]),
        ("pages 10-\n20", ["pages 10-20"], ["pages 1020"]),
        ("a well-known e\ufb00ect", ["well-known effect"], ["wellknown effect"]),
        ("a no\ntable", ["a no table"], ["a notable"]),
        ("of 10\n2 m\n2\n, or 2.\n5", ["2 m\xb2, or"], ["of 102", "or 2.5"]),
        ("and/\nor this\u2014\nthat", ["and/or this\u2014that"], ["andor"]),
        ("橋は安全\nです", ["安全です"], ["橋です"]),
    ],
)
def test_the_end_of_a_line_neither_refuses_a_quote_nor_makes_one(text, true, false):
    assert [words for words in true + false if is_quoted(words, text)] == true


def test_a_model_is_shown_a_pdf_and_may_quote_it(model_project, model, service):
    service.routes["/paper"] = Response(200, PAPER, [("Content-Type", "application/octet-stream")])
    note = f'[^1]: {service.url}/paper "The first bridge was %s, as is well-known to all"'
    model.script(note % "safe", note % "unsafe")
    mission = simple(model="Write it up", needs="read", checks=[{"citations": True}])
    mission["tasks"]["read"] = {"fetch": f"{service.url}/paper", "outputs": "paper"}
    status = model_project.run(mission)
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 2)
    assert "bridge was un-\nsafe" in model.prompts[0] and "quotes words that are not" in model.prompts[1]


@pytest.mark.parametrize(
    ("data", "why"),
    [(PAPER[:40], "Data format error"), (pdf(b""), "no text, such as a scan"), (PAPER, "MB of text")],
    ids=["damaged", "blank", "long"],
)
def test_a_pdf_that_cannot_be_read_is_named_and_passes_nothing(memory, monkeypatch, data, why):
    monkeypatch.setattr(pdf_text, "MOST_TEXT_BYTES", 20)
    (memory.folder / "a.pdf").write_bytes(data)
    mission = simple("""echo '[^1]: a.pdf "bridge"' > out.txt""", [{"citations": True}], top={"inputs": "a.pdf"})
    _, result, output = first_failure(memory.run(mission))
    assert result == "failed" and why in output
