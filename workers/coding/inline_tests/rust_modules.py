"""Finds the files of the modules that a Rust file declares."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from workers.coding.inline_tests.rust_syntax import elements, is_all_tests, parse, text

ROOT_NAMES = ("lib", "main", "mod", "build")
# Each file directly in one of these is the root of a crate.
ROOT_FOLDERS = ("bin", "tests", "examples", "benches")


class Module(NamedTuple):
    # From the declaring file down.
    names: tuple[str, ...]
    # One place where it may lie.
    file: str
    test_only: bool


def declared(path: str, source: bytes, is_root: bool = False) -> Iterator[Module]:
    file, top = PurePosixPath(path), parse(source)
    folders = [file.parent] if is_root or file.stem in ROOT_NAMES else [file.with_suffix("")]
    if file.parent.name in ROOT_FOLDERS and file.parent not in folders:
        folders.append(file.parent)
    pending = [(top, folder, tuple[str, ...](), is_all_tests(top)) for folder in folders]
    for parent, folder, outer, in_tests in pending:
        for element in elements(parent):
            if element.node.type != "mod_item":
                continue
            name = text(element.node.child_by_field_name("name")).decode(errors="replace").removeprefix("r#")
            given = re.search(rb'#\[path\s*=\s*"([^"]*)"', b"".join(map(text, element.attributes)))
            place = given and (folder if outer else file.parent) / given[1].decode(errors="replace")
            names, test_only = (*outer, name), in_tests or element.is_test
            if body := element.node.child_by_field_name("body"):
                pending.append((body, place or folder / name, names, test_only))
            else:
                for each in [place] if place else [folder / f"{name}.rs", folder / name / "mod.rs"]:
                    yield Module(names, posixpath.normpath(each), test_only)
