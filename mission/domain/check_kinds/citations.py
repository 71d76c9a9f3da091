import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

from mission.domain.check_kinds.check_kind import CheckContext, Placement, TextCheck
from mission.errors import Fault

MOST_FAULTS = 20
FORM = 'write it as [^n]: SOURCE "quoted words"'
FOOTNOTE = re.compile(r'([^"]*)"(.*)"[\s.]*', re.DOTALL)
PLAIN_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019", '"""\'\'', "\u00ad\u200b")
# Scripts from here on, such as Chinese, put no space between words.
UNSPACED = "\u0e00"
PLAIN_HYPHENS = str.maketrans("\u2010\u2011", "--")
LETTER = r"[^\W\d]"


class Citations(TextCheck[bool]):
    """`citations: true` passes if each footnote quotes a source that the task was given."""

    key = "citations"
    guide = 'true. Each footnote `[^1]: SOURCE "quoted words"` quotes an input, or a URL that a direct need fetched.'
    can_be_symptom = False

    @property
    def instructions(self) -> str:
        form = '[^1]: SOURCE "words quoted exactly from that source"'
        return f"citations: cite with Markdown footnotes, each on a line as {form}"

    def faults(self, where: Placement) -> Iterator[Fault]:
        if self.value and where.on_whole:
            yield Fault(where.place, "no task consumed sources for the whole", "put it on a deliverable or a task")

    def problem(self, text: str, context: CheckContext) -> str | None:
        read = cache(lambda name: None if (source := context.source_text(name)) is None else _normalized(source))
        notes, cited = _footnotes(text)
        found = [] if notes or cited else [f"it cites nothing; give each claim a footnote, and {FORM}"]
        defined, named = {label for label, _ in notes}, context.source_names()
        found += [f"[^{label}] has no footnote; {FORM}" for label in dict.fromkeys(cited) if label not in defined]
        for label, note in notes:
            if len(found) < MOST_FAULTS and (fault := _problem(note, read, named)):
                found.append(f"[^{label}] {fault}")
        return "\n".join(found[:MOST_FAULTS]) or None


def _footnotes(document: str) -> tuple[list[tuple[str, str]], list[str]]:
    """Return each footnote's label and text, and the labels that are referred to. Code and comments are skipped."""
    # Every command loads every kind, and these libraries are slow to import.
    from markdown_it import MarkdownIt
    from mdit_py_plugins.footnote import footnote_plugin

    parser = MarkdownIt().use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    notes: list[tuple[str, list[str]]] = []
    cited, depth = [], 0
    for token in parser.parse(document):
        if token.type == "footnote_reference_open":
            notes.append((token.meta["label"], []))
        depth += {"footnote_reference_open": 1, "footnote_reference_close": -1}.get(token.type, 0)
        if depth and token.content:
            notes[-1][1].append(token.content)
        cited += [child.meta["label"] for child in token.children or [] if child.type == "footnote_ref"]
    return [(label, " ".join(parts)) for label, parts in notes], cited


def _problem(note: str, read: Callable[[str], str | None], named: list[str]) -> str | None:
    if not (parts := FOOTNOTE.fullmatch(note.translate(PLAIN_QUOTES))):
        return f"is not a source and a quote; {FORM}"
    source, quote = parts[1].strip(), _normalized(parts[2].replace('\\"', '"')).replace("\n", " ")
    if not any(character.isalnum() for character in quote):
        return "quotes no words"
    try:
        text = next((text for name in _spellings(source) if (text := read(name)) is not None), None)
    except ValueError as error:
        return f"cites {source}, which can't be quoted: {error}"
    if text is None:
        return f"cites {source or 'nothing'}, which this task was not given; it had {', '.join(named[:10]) or 'none'}"
    return None if _has_quote(text, quote) else f"quotes words that are not in {source}: {parts[2][:200]!r}"


def _spellings(source: str) -> Iterator[str]:
    """Yield the name as it stands, and then without what Markdown and sentences put around a name."""
    yield source
    source = source.rstrip(",:;-\u2013\u2014 ")
    link = re.fullmatch(r"\[[^\]]*\]\((\S+)\)", source)
    yield (link[1] if link else source).strip("<>`").removeprefix("./")


def _normalized(text: str) -> str:
    """Fold case, ligatures and the style of punctuation. White space becomes one space, or one line break."""
    text = re.sub(r"\u00ad(?=\r?\n)", "-", unicodedata.normalize("NFKC", text))
    lines = text.translate(PLAIN_QUOTES | PLAIN_HYPHENS).casefold().splitlines()
    return "\n".join(" ".join(words) for line in lines if (words := line.split()))


def _has_quote(text: str, quote: str) -> bool:
    """Search for whole words, so that "safe" is not found in "unsafe", nor "5" in "2.5"."""

    def spaced(character: str) -> bool:
        return character.isalnum() and character < UNSPACED

    before = r"(?<!\w)" * spaced(quote[0]) + r"(?<!\d[.,])" * quote[0].isdigit()
    after = r"(?!\w)" * spaced(quote[-1]) + r"(?![.,]\d)" * quote[-1].isdigit()
    # Nor is it found in "un-safe" where that hyphen ends a line.
    before += rf"(?<!{LETTER}-\n)" * (spaced(quote[0]) and quote[0].isalpha())
    after += rf"(?!-\n{LETTER})" * (spaced(quote[-1]) and quote[-1].isalpha())
    rest = "".join(_line_break(*pair) + (r"\s" if pair[1] == " " else re.escape(pair[1])) for pair in pairwise(quote))
    # With a literal first, the search skips ahead quickly.
    return re.search(f"{re.escape(quote[0])}(?<={before}.){rest}{after}", text) is not None


def _line_break(before: str, after: str) -> str:
    """Return a pattern for the way in which a line may end between two characters that no space parts."""
    if " " in (before, after):
        return ""
    if before in "-/" or max(before, after) >= UNSPACED:
        return r"\n?"
    # In a PDF's text, a raised or lowered number may have a line of its own.
    if (before.isalpha() and after.isdigit()) or (before.isdigit() and after in ".,;:)"):
        return r"\n?"
    return r"(?:-\n)?" if before.isalpha() and after.isalpha() else ""
