"""Makes small alterations to one line of source code, in any language. Pygments tells code from comments and text."""

import re
from collections.abc import Iterator
from functools import cached_property

from pygments.lexers import get_lexer_for_filename
from pygments.token import Comment, String
from pygments.util import ClassNotFound

# Stands for each character of a string, so that no rule takes a word in it for code.
IN_STRING = "\0"
OPERAND = r"[A-Za-z_0-9.]+"
# Each pattern with what takes its place. Operators need their spaces, which tells them from `<T>`, `*p` and `-x`.
RULES = (
    *((r"(?<![=!<>])==(?==? )", "!="), (r"!=(?==? )", "=="), (r" is not ", " is "), (r" is (?!not )", " is not ")),
    *((r" < ", " <= "), (r" <= ", " < "), (r" > ", " >= "), (r" >= ", " > "), (r" <=? ", " > "), (r" >=? ", " < ")),
    *((r" && ", " || "), (r" \|\| ", " && "), (r" and ", " or "), (r" or ", " and ")),
    *((r"(?<!is )\bnot ", ""), (r"(?<=[ (])!(?=[\w(])", "")),
    *((r"\btrue\b", "false"), (r"\bfalse\b", "true"), (r"\bTrue\b", "False"), (r"\bFalse\b", "True")),
    *((r" \+ ", " - "), (r" - ", " + "), (r" \* ", " + "), (r" //? ", " * "), (r" % ", " * "), (r" \+ ", " * ")),
    *((r" \+= ", " -= "), (r" -= ", " += "), (r"\bmin\(", "max("), (r"\bmax\(", "min(")),
    *((r"\bbreak\b", "continue"), (r"\bcontinue\b", "break")),
    *((rf" [-+*/] {OPERAND}(?![\w.(\[])", ""), (rf"(?<=[ (]){OPERAND} [-+*/] ", "")),
)
CONDITION = re.compile(r"\b(?:if|elif|while) (?!let )([^;]+?)(:| \{|; then)\s*$")
INTEGER = re.compile(r"(?<![\w.])[0-9]{1,18}(?![\w.])")
RESULT = re.compile(r"\breturn (?!None\b)(\S.*?)\s*$")
STRING = re.compile(f"{IN_STRING}{{3,}}")


class Source:
    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data, self.text = path, data, data.decode(errors="surrogateescape")
        # As git counts them: only a newline ends one.
        self.lines: list[str] = re.findall(r"[^\n]*\n|[^\n]+", self.text)

    @cached_property
    def code(self) -> list[str]:
        """Its lines, with comments blanked and strings masked. Every character keeps its place."""
        try:
            tokens = get_lexer_for_filename(self.path).get_tokens_unprocessed(self.text + "\n")
        except ClassNotFound:
            return self.lines
        masked = "".join(_masked(token, text) for _, token, text in tokens)[:-1]
        return re.findall(r"[^\n]*\n|[^\n]+", masked) if len(masked) == len(self.text) else self.lines

    def without_comments(self, numbers: range) -> list[str]:
        """Return what is not a comment or empty in some of its lines, which count from 0."""
        pairs = (zip(self.lines[number], self.code[number], strict=False) for number in numbers)
        kept = ("".join(real if masked == IN_STRING else masked for real, masked in pair).rstrip() for pair in pairs)
        return [line for line in kept if line]

    def alterations(self, number: int) -> Iterator[str]:
        """Yield other versions of a line. An empty one is the line left out."""
        line, code = self.lines[number], self.code[number]

        def replaced(span: tuple[int, int], new: str) -> str:
            return f"{line[: span[0]]}{new}{line[span[1] :]}"

        if found := CONDITION.search(code):
            condition = line[slice(*found.span(1))]
            negation = {":": "not ({})", " {": "(!({}))", "; then": "! {}"}[found[2]]
            yield replaced(found.span(1), negation.format(condition))
        for pattern, new in RULES:
            yield from (replaced(match.span(), new) for match in re.finditer(pattern, code))
        yield from (replaced(match.span(), str(int(match[0]) + 1)) for match in INTEGER.finditer(code))
        for match in STRING.finditer(code):
            if word := re.search(r"(?<![\\%\w])\w+(?!\w*['\"].)|\w(?=['\"]$)", line[slice(*match.span())]):
                yield replaced((match.start() + word.end(),) * 2, "X")
        if _is_a_statement(code.strip()):
            if self.path.endswith(".py") and (found := RESULT.search(code)):
                yield replaced(found.span(1), "None")
            yield ""


def _masked(token: object, text: str) -> str:
    is_code = token in Comment.Preproc or token in Comment.PreprocFile or token in Comment.Hashbang
    if token in String.Doc or (token in Comment and not is_code):
        return re.sub(r"[^\r\n]", " ", text)
    return re.sub(r"[^\r\n]", IN_STRING, text) if token in String else text


def _is_a_statement(code: str) -> bool:
    """Whether a line looks whole, so that the file may still be well-formed without it."""
    balanced = all(code.count(opening) == code.count(closing) for opening, closing in ("()", "[]", "{}"))
    return balanced and bool(re.match(r"[\w*$]", code)) and not code.endswith((":", "{", "\\", "=", "&&", "||"))
