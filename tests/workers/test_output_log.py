"""The log of what a task prints."""

from mission.domain import kept_log
from mission.domain.kept_log import KEPT_BYTES, Piece
from workers.output_log import Log, excerpt


def test_a_secret_is_masked_wherever_a_write_splits_it():
    text = b"a abab-secret abab-abab-secret abab"
    for first in range(len(text)):
        for second in range(first, len(text)):
            log = Log(["abab-secret", "secret"])
            for piece in (text[:first], text[first:second], text[second:]):
                log.write(piece)
            assert log.finish() == b"a *** abab-*** abab"


def test_a_follower_gets_the_newest_bytes_of_a_flood_at_their_final_positions():
    log, pieces = Log(), [Piece(0, b"")]
    for data in (b"a" * (KEPT_BYTES - 1), b"bc", b"", b"d" * 2 * KEPT_BYTES + b"e", b"f"):
        log.write(data)
        pieces.append(log.since(pieces[-1].end))
    assert [piece.data[-2:] for piece in pieces[1:]] == [b"aa", b"b", b"c", b"de", b"f"]
    start, end = kept_log.split(log.finish())
    assert (start.end, end.end, end.since(pieces[-1].position)) == (KEPT_BYTES, 3 * KEPT_BYTES + 3, pieces[-1])


def test_an_excerpt_is_not_filled_by_a_progress_bar():
    printed = b"start\n" * 200 + b"\x1b[31mthe cause\x1b[0m\n" + b"\r 50%" * 2000 + b"\r100%\nse\x1b[mcret"
    assert excerpt(printed, ["secret"], 400).endswith("start\n\x1b[31mthe cause\x1b[m\n100%\n***")
