"""Long lists of files, cut into sets that are named by their hashes. A mission stores each set once.

Events hold these names, so neither the cuts nor the hash may change.
"""

import hashlib
import zlib

from mission.domain.records import Files
from mission.domain.values import CANONICAL_JSON

# A set has about this many files.
USUAL_FILES = 64


def name_of(files: Files) -> str:
    """Hash a list of files, in a fifth of the time that `digest` takes."""
    paths = sorted(files)
    blobs = [f"{blob.size} {blob.executable:d} {blob.sha256}" for blob in map(files.__getitem__, paths)]
    return hashlib.sha256(CANONICAL_JSON.encode([paths, blobs]).encode()).hexdigest()


def split(files: Files) -> dict[str, Files]:
    """Cut files into sets. A path alone decides whether a set starts there, so lists that are alike share most."""
    sets: list[Files] = []
    for path in sorted(files):
        if not sets or zlib.crc32(path.encode(errors="surrogatepass")) % USUAL_FILES == 0:
            sets.append({})
        sets[-1][path] = files[path]
    return {name_of(each): each for each in sets}
