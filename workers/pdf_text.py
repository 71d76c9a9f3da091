"""Extracts a PDF's text. A PDF is a stranger's input to a large native parser, so that runs in the sandbox."""

import shlex
import sys
from tempfile import TemporaryFile

from workers.interrupt import StopSignal
from workers.sandbox.interface import Command, Sandbox
from workers.scratch import Scratch

LARGEST_PDF_BYTES = 64 * 2**20
MOST_PAGES = 5000
MOST_TEXT_BYTES = 16 * 2**20
MOST_MEMORY_BYTES = 2**30
MOST_CPU_SECONDS = 60
# The sandbox shows the installed libraries, but not always this package.
PROGRAM = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, ({MOST_MEMORY_BYTES}, {MOST_MEMORY_BYTES}))
resource.setrlimit(resource.RLIMIT_CPU, ({MOST_CPU_SECONDS}, {MOST_CPU_SECONDS}))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import pypdfium2
try:
    document = pypdfium2.PdfDocument(sys.stdin.buffer.read())
    if len(document) > {MOST_PAGES}:
        sys.exit("it has over {MOST_PAGES:,} pages")
    for page in document:
        sys.stdout.buffer.write(page.get_textpage().get_text_range().encode(errors="replace") + b"\\n")
        page.close()
except pypdfium2.PdfiumError as error:
    sys.exit(str(error))
"""
# PDFium puts one of these in place of a hyphen and the line break after it.
LINE_END_HYPHENS = str.maketrans(dict.fromkeys("\x02\ufffe", "-\n"))


def is_pdf(data: bytes, content_type: str) -> bool:
    return data.startswith(b"%PDF-") or content_type.lower().startswith("application/pdf")


def text(data: bytes, sandbox: Sandbox, scratch: Scratch, stop: StopSignal, seconds: float, private: list[str]) -> str:
    """Return the text of every page, or raise ValueError."""
    if len(data) > LARGEST_PDF_BYTES:
        raise ValueError(f"it is a PDF of over {LARGEST_PDF_BYTES // 2**20} MB")
    found, errors = bytearray(), bytearray()

    def keep(piece: bytes) -> None:
        found.extend(piece)
        if len(found) > MOST_TEXT_BYTES:
            raise ValueError(f"it is a PDF with over {MOST_TEXT_BYTES // 2**20} MB of text")

    def keep_error(piece: bytes) -> None:
        errors[:] = (errors + piece)[-300:]

    script = shlex.join([sys.executable, "-P", "-c", PROGRAM])
    with scratch.folder({}, sandboxed=True) as folder, TemporaryFile(dir=scratch.root) as source:
        source.write(data)
        source.seek(0)
        code = sandbox.run(Command(script, folder, stop, seconds, keep, private, keep_error, source))
    if code:
        limits = f"it takes over {MOST_CPU_SECONDS} s or {MOST_MEMORY_BYTES // 2**30} GB, or is damaged"
        why = errors.decode(errors="replace").strip().rpartition("\n")[2] if code == 1 else limits
        raise ValueError(f"it is a PDF that can't be read: {why}")
    if not found.strip():
        raise ValueError("it is a PDF with no text, such as a scan")
    return found.decode(errors="replace").replace("\r\n", "\n").translate(LINE_END_HYPHENS)
