"""Paging through a log, and searching it."""

from mission.domain.kept_log import Piece
from mission.views import log_pages

START = (
    b"".join(b"\x1b[32mline\x1b[m %d\n" % n for n in range(3000)) + b"\r50%" * 50_000 + b"\n" + "é".encode() * 150_000
)
LOG = [Piece(0, START), Piece(10**9, b"".join(b"end %d\n" % n for n in range(1500)))]
TEXT = "".join([*(f"line {n}" for n in range(3000)), "50%", "é" * 150_000, f"[{10**9 - len(START):,} bytes left out]"])
TEXT += "".join(f"end {n}" for n in range(1500))


def test_each_line_is_on_one_page_going_forward_or_back():
    forward, back = [log_pages.after(LOG, 0)], [log_pages.before(LOG)]
    while forward[-1].has_more:
        forward.append(log_pages.after(LOG, forward[-1].resume))
    while back[0].start:
        back.insert(0, log_pages.before(LOG, back[0].start))
    for pages in (forward, back):
        assert len(pages) > 4 and "".join(line.text for page in pages for line in page.lines) == TEXT


def test_a_search_finds_what_is_shown_and_not_what_colours_it():
    (found,) = log_pages.search(LOG, "LINE 2999")
    assert "line 2999" in [line.text for line in log_pages.around(LOG, found).lines if line.position == found]
    assert [len(log_pages.search(LOG, text)) for text in ("32m", "50%", "end 149", "line")] == [0, 1, 11, 1001]
