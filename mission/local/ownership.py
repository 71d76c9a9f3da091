"""Tells whether a running stack's paths still lead to its own files.

A home can be deleted, moved or replaced under a stack. Its paths may then belong to a new one.
"""

import os
from pathlib import Path


class Ownership:
    def __init__(self) -> None:
        # Each is kept open, so that no new file can get its inode's number.
        self._descriptors: dict[Path, int] = {}

    def claim(self, path: Path) -> None:
        """Take whatever is at a path now to be this stack's own."""
        descriptor = os.open(path, os.O_PATH)
        if path in self._descriptors:
            os.close(self._descriptors[path])
        self._descriptors[path] = descriptor

    def has_lost(self, *paths: Path) -> bool:
        """Whether any of these that was claimed is gone, or is another file now."""
        try:
            claimed = (path for path in paths if path in self._descriptors)
            return any(not os.path.samestat(os.fstat(self._descriptors[path]), path.stat()) for path in claimed)
        except OSError:
            return True
