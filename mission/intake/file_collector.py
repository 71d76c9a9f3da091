"""Lists and hashes the files that a mission names."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from mission.artifacts import describe
from mission.domain.paths import escapes, is_glob, with_parents, without_slash
from mission.domain.records import Blob, Files
from mission.domain.text import suggestion
from mission.errors import Fault, Place, UnplacedFault
from mission.intake.hash_cache import HashCache

IGNORED_NAMES = {".git", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".tox", ".cache"}
IGNORED_NAMES |= {".ipynb_checkpoints", ".DS_Store"}
MOST_FILES = 100_000


class FileCollector:
    def __init__(self, folder: Path, excluded: set[Path], hashes: HashCache | None = None) -> None:
        self.folder = folder.resolve()
        self.excluded, self._hashes = excluded, hashes
        self.sources: dict[str, Path] = {}
        self.faults: list[Fault] = []
        self.blobs: dict[Path, Blob] = {}
        self._matches: dict[tuple[str, frozenset[Path]], list[str]] = {}

    def expand(self, paths: list[str], fixtures: frozenset[Path] = frozenset()) -> list[str]:
        """Replace each glob with the paths that it matches. One that matches nothing is left for `collect`."""
        if not any(map(is_glob, paths)):
            return paths
        return list(dict.fromkeys(match for path in paths for match in self._match(path, fixtures) or [path]))

    def _match(self, pattern: str, fixtures: frozenset[Path]) -> list[str]:
        if escapes(pattern) or not is_glob(pattern) or os.path.lexists(self.folder / pattern):
            return []
        if (pattern, fixtures) not in self._matches:
            literal, found = min(pattern.find(sign) for sign in "*?[" if sign in pattern), []
            for native in glob.iglob(pattern, root_dir=self.folder, recursive=True):  # noqa: PTH207
                path = native.replace(os.sep, "/")
                real, matched = (self.folder / path).resolve(), (p for p in with_parents(path) if len(p) > literal)
                if real not in fixtures and not any(self._is_skipped(self.folder / each) for each in matched):
                    found.append(without_slash(path) + "/" * real.is_dir())
            self._matches[pattern, fixtures] = sorted(found)
        return self._matches[pattern, fixtures]

    def _is_skipped(self, path: Path) -> bool:
        return path.resolve() in self.excluded or _is_ignored(path)

    def collect(self, place: Place, paths: list[str], fixtures: frozenset[Path] = frozenset()) -> Files:
        """Hash the named files, and those in the named folders except `fixtures`, however a link may reach them."""
        files: Files = {}
        for index, path in enumerate(paths):
            if escapes(path):
                continue
            try:
                for found, real in self._walk(without_slash(path), fixtures, ()):
                    files[found] = self._blob(real)
                    if len(files) > MOST_FILES:
                        raise UnplacedFault(f"this comes to over {MOST_FILES:,} files", "pack them into an archive")
            except UnplacedFault as error:
                self.faults.append(Fault((*place, index), *error.args))
                if len(files) > MOST_FILES:
                    break
            except (OSError, RuntimeError) as error:
                self.faults.append(Fault((*place, index), f"`{path}` can't be read: {error}", "mend it or take it out"))
        return files

    def real_paths(self, files: Files) -> frozenset[Path]:
        return frozenset((self.folder / path).resolve() for path in files)

    def _walk(self, path: str, fixtures: frozenset[Path], above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
        real = (self.folder / path).resolve()
        if above and (real in fixtures or real in self.excluded or real in above or _is_ignored(self.folder / path)):
            return
        if not real.is_relative_to(self.folder):
            raise UnplacedFault(f"`{path}` is a link that leaves the mission's folder", "copy the file in")
        if path != os.fsencode(path).decode(errors="replace"):
            raise UnplacedFault(f"the name {path!a} is not UTF-8", "rename the file")
        if real.is_dir():
            for child in sorted(os.scandir(real), key=lambda child: child.name):
                inside, file = f"{path}/{child.name}".removeprefix("./"), real / child.name
                # Most entries are plain files, which raise none of the other questions.
                if not (child.is_file(follow_symlinks=False) and child.name.isascii()):
                    yield from self._walk(inside, fixtures, (*above, real))
                elif not (file in fixtures or file in self.excluded or child.name in IGNORED_NAMES):
                    yield inside, file
        elif not real.exists() and is_glob(path):
            raise UnplacedFault(f"`{path}` matches no file", f"globs are relative to {self.folder}")
        elif not real.exists():
            raise UnplacedFault(f"`{path}` does not exist", self._suggest(path))
        elif not real.is_file():
            raise UnplacedFault(f"`{path}` is not a plain file", "move it away")
        elif real in fixtures:
            raise UnplacedFault(f"`{path}` is a fixture, which only checks may see", "list it only once")
        else:
            yield path, real

    def _suggest(self, path: str) -> str:
        parent = (self.folder / path).parent
        near = [str(other.relative_to(self.folder)) for other in parent.iterdir()] if parent.is_dir() else []
        return suggestion(path, near, f"paths are relative to {self.folder}")

    def _blob(self, real: Path) -> Blob:
        if real not in self.blobs:
            blob = self._hashes.describe(real) if self._hashes else describe(real, bool(real.stat().st_mode & 0o100))
            self.blobs[real], self.sources[blob.sha256] = blob, real
        return self.blobs[real]


def _is_ignored(path: Path) -> bool:
    return path.name in IGNORED_NAMES or (path / "pyvenv.cfg").is_file() or (path / "CACHEDIR.TAG").is_file()
