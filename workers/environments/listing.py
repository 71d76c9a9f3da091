"""Reads the files that list an environment's packages, and those that they include."""

import codecs
import posixpath
from collections.abc import Iterator

from mission.domain.environments import possible_paths
from mission.domain.records import Blob, Files
from workers.environments.installer import BuildFailed
from workers.scratch import Scratch

LARGEST_BYTES = 16 * 2**20


def text_of(scratch: Scratch, path: str, blob: Blob) -> str:
    if blob.size > LARGEST_BYTES:
        raise BuildFailed(f"`{path}` is over {LARGEST_BYTES // 2**20} MB; list only packages in it")
    data = scratch.fetch(blob).read_bytes()
    # PowerShell saves the output of `pip freeze` as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").replace("\r\n", "\n")


def requirement_lines(scratch: Scratch, text: str, folder: str, given: Files) -> Iterator[tuple[str, str]]:
    """Yield each line of some requirements and of the files that they include, with the folder that it is in."""
    waiting, seen = [(text, folder)], set[str]()
    for text, folder in waiting:
        for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
            yield line, folder
            includes = line.startswith(("-r", "-c", "--requirement", "--constraint"))
            for path in possible_paths(line, folder) if includes else ():
                if path in given and path not in seen:
                    seen.add(path)
                    waiting.append((text_of(scratch, path, given[path]), posixpath.dirname(path)))
