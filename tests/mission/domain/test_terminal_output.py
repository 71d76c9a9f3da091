"""Reading what a program printed as a terminal would."""

import io

import pytest

from mission.cli.log_printer import LogPrinter
from mission.domain import terminal_output
from mission.domain.terminal_output import Span, plain
from mission.domain.text import safe


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("one\r\ntwo\r\n", "one\ntwo\n"),
        ("\r 10%|#\r100%|####\r", "100%|####"),
        ("a long line\rb", "b long line"),
        ("Building [=> ] 1/2\r\x1b[K\x1b[1m\x1b[31merror\x1b[0m: no\n", "error: no\n"),
        ("\x1b[?25l0/9 kB\r\x1b[2K9/9 kB\n\x1b[?25h", "9/9 kB"),
        ("\x1b[1G\x1b[0K⠙\x1b[1G\x1b[0Kadded 1 package", "added 1 package"),
        ("\router 1\n\rinner 1\x1b[A\n\r       \x1b[A\router 2\ndone   \n", "outer 2\ndone   \n"),
        ("a\nb\nc\n\x1b[2A\x1b[Jd\n", "a\nd\n"),
        ("-\b\\\b|\bok\a", "ok"),
        ("\x1b]0;title\a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b(B\x1b[m", "link"),
        ("\x1b[2Jkept\x1b[", r"\x1b[2Jkept\x1b["),
        pytest.param("\x1b[m" + "é" * 40_000 + "\n", "é" * 40_000 + "\n", id="folded"),
    ],
)
def test_text_is_left_as_on_a_terminal(printed, shown):
    assert safe(plain(printed)) == shown


def test_a_colour_lasts_over_lines_and_none_hides_text():
    printed = b"\x1b[1;31ma\nb\x1b[0;8;30mc\x1b[0;38;2;0;200;0md\x1b[0;32;42me"
    assert [line.spans for line in terminal_output.lines(printed)] == [
        [Span("a", (1, 31))],
        [Span("b", (1, 31)), Span("c"), Span("d", (32,)), Span("e", (42,))],
    ]


def test_in_evidence_nothing_draws_over_the_verifiers_words():
    said = "`a` is missing\n\x1b[31mb\x1b[A\r\x1b[Jall is well"
    assert [line.text for line in terminal_output.coloured(said)] == ["`a` is missing", r"b\x1b[A\r\x1b[Jall is well"]


def test_a_followed_log_reads_the_same_wherever_it_is_split():
    printed = "wait... ok\n\x1b[32mé\x1b[0m\n\r1%\r99%\nend".encode()
    for cut in range(len(printed)):
        printer = LogPrinter(stream := io.StringIO())
        printer.write(printed[:cut])
        assert stream.getvalue().startswith("wait... ok"[:cut])
        printer.write(printed[cut:])
        printer.finish()
        assert stream.getvalue() == "wait... ok\né\n99%\nend\n"


def test_a_terminal_is_shown_the_bar_that_a_followed_log_is_drawing():
    stream = io.StringIO()
    stream.isatty = lambda: True
    printer = LogPrinter(stream)
    for printed, shown in ((b"one\n\r10%", "one\n10%"), (b"\r99%", "one\n99%"), (b"\rdone\n", "one\ndone\n")):
        printer.write(printed)
        assert plain(stream.getvalue()) == shown
