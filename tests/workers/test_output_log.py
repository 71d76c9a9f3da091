"""The log of what a task prints."""

from workers.output_log import Log


def test_a_secret_is_masked_wherever_a_write_splits_it():
    text = b"a abab-secret abab-abab-secret abab"
    for first in range(len(text)):
        for second in range(first, len(text)):
            log = Log(["abab-secret", "secret"])
            for piece in (text[:first], text[first:second], text[second:]):
                log.write(piece)
            assert log.finish() == b"a *** abab-*** abab"
