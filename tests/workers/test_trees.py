"""A large tree is used again, and nothing that one piece of work did to it reaches the next."""

import hashlib
import os
import stat
from contextlib import suppress

import pytest

from mission.artifacts import CorruptArtifact
from mission.domain.records import EMPTY, Blob
from mission.system import inotify
from tests.support.inline_roles import MemoryStore
from tests.support.missions import first_failure, simple
from workers import scratch as scratch_module
from workers import tree, tree_pool
from workers.interrupt import StopSignal
from workers.sandbox.interface import Command
from workers.scratch import Scratch

TEXTS = {"top": "t", "a/one": "1", "a/two": "2", "a/deep/three": "3", "b/run": "#!/bin/sh", "c/kept": "k"}
WRITE_BY_MAPPING = "f = open('a/one', 'r+b'); m = __import__('mmap').mmap(f.fileno(), 0); m[0]; m[0] = 55"
CHANGES = {
    "an edit": "echo 7 > a/one",
    "an edit with its size and time put back": "cp -p a/one ~/was; printf 7 > a/one; touch -r ~/was a/one",
    "an edit through a hard link": "ln a/one ~/link; cp -p a/one ~/was; printf 7 > ~/link; touch -r ~/was ~/link",
    "an edit through a mapping": f'python3 -Sc "{WRITE_BY_MAPPING}"',
    "a truncation": "python3 -Sc \"__import__('os').truncate('a/one', 0)\"",
    "a hard link": "ln a/one a/other; ln -f a/two top",
    "modes": "chmod +x a/one; chmod -x b/run; chmod 0 a/deep; chmod 1777 b",
    "the top's mode": "chmod 500 .",
    "times": "touch -d 2001-01-01 a/one a .",
    "new files": "echo x > new; mkdir -p a/more/still empty/full; echo x > a/more/still/x; mkfifo b/pipe",
    "deletions": "rm -r top a/deep empty",
    "a swap": "mv a/one x; mv a/two a/one; mv x a/two; mv a y; mv b a; mv y b",
    "an edit in a folder that moves back": "mv a x; printf 7 > x/one; mv x a",
    "a file for a folder": "rm -r a top; echo x > a; mkdir top",
    "a link for a folder": "echo x > a/precious; rm -r a; ln -s $OUTSIDE a",
    "a link for the top": "echo x > precious; cd ..; mv work gone; ln -s $OUTSIDE work",
    "extended attributes": "python3 -Sc \"[__import__('os').setxattr(p, 'user.x', b'1') for p in ('a', 'top')]\" || :",
}


@pytest.fixture(autouse=True)
def _small_trees(monkeypatch):
    monkeypatch.setattr(scratch_module, "FEWEST_FILES", 5)


def stored(store, texts=TEXTS):
    files = {"empty/": EMPTY}
    for path, text in texts.items():
        store[name := hashlib.sha256(text.encode()).hexdigest()] = text.encode()
        files[path] = Blob(sha256=name, size=len(text), executable=text.startswith("#!"))
    return files


def described(top):
    """All that work could tell of a folder, but for inodes, and for times that are recent."""
    found = {}
    for path in [top, *top.rglob("*")]:
        status = path.lstat()
        of_file = stat.S_ISREG(status.st_mode) and (path.read_text(), status.st_nlink, status.st_mtime_ns)
        found[str(path.relative_to(top))] = status.st_mode, of_file, os.listxattr(path), status.st_mtime > 2e9 / 1.3
    return found


def copies(scratch, files, change=lambda work: None, sandboxed=True):
    """Take a folder, and return something for each file that differs if it has been copied anew."""
    with scratch.folder(files, sandboxed) as folder:
        found = {path: (folder.work / path).stat().st_ctime_ns for path in files if not path.endswith("/")}
        change(folder.work)
    return found


def test_nothing_that_a_command_does_to_its_files_reaches_the_next(box, tmp_path):
    scratch, sandbox = box.context.scratch, box.context.sandbox
    scratch._cache._store = store = MemoryStore()
    (outside := tmp_path / "outside").mkdir()
    (outside / "precious").touch()
    with scratch.folder(files := stored(store), sandboxed=True) as folder:
        as_new = described(folder.work)
    for name, script in CHANGES.items():
        with scratch.folder(files, sandboxed=True) as folder:
            before, variables = (folder.work / "c/kept").stat(), {"OUTSIDE": str(outside)}
            assert sandbox.run(Command(script, folder, StopSignal(), 60, print, (), variables=variables)) == 0, name
        with scratch.folder(files, sandboxed=True) as folder:
            assert described(folder.work) == as_new, name
            assert ((folder.work / "c/kept").stat().st_ctime_ns == before.st_ctime_ns) != ("the top" in name), name
    assert (outside / "precious").exists()


@pytest.fixture
def pool(tmp_path):
    return Scratch(tmp_path, store := MemoryStore()), stored(store), store


def test_only_what_differs_is_copied_and_what_is_not_wanted_is_gone(pool):
    scratch, files, store = pool
    first = copies(scratch, files | stored(store, {"a/answers": "42", "hidden/answers": "42"}))
    with scratch.folder(files | stored(store, {"top": "other"}), sandboxed=True) as folder:
        assert not list(folder.work.rglob("answers")) and not (folder.work / "hidden").exists()
        assert (folder.work / "top").read_text() == "other"
        assert (folder.work / "a/one").stat().st_ctime_ns == first["a/one"]
        # Whoever comes meanwhile gets another copy, and a plugin never has a command's.
        assert copies(scratch, files)["a/one"] != first["a/one"]
    assert copies(scratch, files, sandboxed=False)["a/one"] != first["a/one"]


def test_a_file_that_was_opened_for_writing_goes_though_its_ctime_is_the_same(pool):
    scratch, files, _ = pool
    first, second = copies(scratch, files, lambda work: (work / "top").open("r+").close()), copies(scratch, files)
    assert [path for path in first if first[path] != second[path]] == ["top"]


def test_an_idle_tree_holds_no_output_and_is_looked_at_again_when_it_is_taken(pool):
    scratch, files, _ = pool
    copies(scratch, files, lambda work: (work / "a/output").touch())
    (idle,) = scratch.root.glob("trees/*/work")
    assert not (idle / "a/output").exists()
    (idle / "top").write_text("7")
    (idle / "a/one").unlink()
    (idle / "b/late").touch()
    with scratch.folder(files, sandboxed=True) as folder:
        assert {path: each[1][0] for path, each in described(folder.work).items() if each[1]} == TEXTS


@pytest.mark.parametrize("fault", ["no watch", "dropped events", "a still clock", "cut stamps", "no room"])
def test_a_tree_is_not_used_again_without_the_evidence(pool, monkeypatch, fault):
    scratch, files, _ = pool
    if fault == "no watch":
        monkeypatch.setattr(inotify, "WATCHED", 0)
    elif fault == "dropped events":
        monkeypatch.setattr(inotify, "IN_Q_OVERFLOW", inotify.IN_CREATE)
    elif fault == "a still clock":
        wait = tree._wait_for_tick
        monkeypatch.setattr(tree, "LONGEST_TICK_SECONDS", 0)
        monkeypatch.setattr(tree, "_wait_for_tick", lambda folder, newest_ns: wait(folder, newest_ns + 10**11))
    elif fault == "no room":
        monkeypatch.setattr(tree_pool, "MOST_BYTES", 1000)
    first = copies(scratch, files, lambda work: (work / "output").touch())
    with suppress(StopIteration):
        assert fault == "cut stamps" or not list(scratch.root.glob("trees/*"))
        os.truncate(next(scratch.root.glob("trees/*/stamps")), 50)
    assert not first.items() & copies(scratch, files).items()


def test_few_trees_are_kept(pool, monkeypatch):
    scratch, _, store = pool
    monkeypatch.setattr(tree_pool, "MOST_TREES", 2)
    for number in range(4):
        copies(scratch, stored(store, {f"{number}/{each}": "x" for each in range(5)}))
    assert sorted(path.name for path in scratch.root.glob("trees/*/work/[0-9]")) == ["2", "3"]
    assert len(list(scratch.root.iterdir())) == 2


def test_a_mission_may_spoil_its_inputs_and_put_outputs_among_them(memory, monkeypatch):
    monkeypatch.setattr(scratch_module, "LARGE_BYTES", 100)
    inputs = {f"data/{number}": str(number) for number in range(9)} | {"data/large": "x" * 100, "answer": "42"}
    same = "test $(cat data/[0-9]) = 012345678; test -s data/large; test ! -e data/stray"
    spoil = "printf 7 > data/1; rm data/2; mv data/3 data/stray; ln data/4 data/made; stat -c %z data/0 >> out.txt"
    first = {"run": f"{same}; {spoil}", "outputs": ["data/made"], "checks": [{"run": f"{same}; rm data/made data/5"}]}
    look = f"{same}; test ! -e answer; test ! -e out.txt; cat data/made > out.txt"
    checks = [{"run": f"{same}; test ! -e data/made; grep 42 answer"}, {"reproducible": True}, {"contains": "4"}]
    mission = simple(look, checks, {"inputs": ["data/[0-9]", "data/large"], "fixtures": ["answer"]}, needs=["first"])
    mission["tasks"]["first"] = first
    mission_id, idle, put = memory.submit(mission, inputs), [], MemoryStore.put

    def counting_trees(store, paths):
        idle.append(len(list(next(iter(paths.values())).parents[2].glob("trees/*"))))
        put(store, paths)

    monkeypatch.setattr(MemoryStore, "put", counting_trees)
    status = memory.wait(mission_id)
    assert status.outcome == "verified", first_failure(status)
    # The tree is back before the outputs are stored, which in a batch is after its last task.
    assert idle == [1, 1]


def test_small_files_that_are_read_together_are_each_checked_against_their_hashes(tmp_path):
    class InBulk(MemoryStore):
        def first_pieces(self, hashes):
            return {name: self[name] for name in hashes}

    scratch = Scratch(tmp_path, store := InBulk())
    files = stored(store, texts := {f"in/{number}": str(number) for number in range(10)})
    sound, store[files["in/7"].sha256] = dict(store), b"8"
    with pytest.raises(CorruptArtifact):
        copies(scratch, files)
    store.update(sound)
    with scratch.folder(files, sandboxed=True) as folder:
        assert {path: (folder.work / path).read_text() for path in texts} == texts
    assert [path.name for path in scratch.root.glob("cache-*/*")] == ["intact"]


def test_bytecode_of_a_source_that_was_then_edited_is_not_taken_for_that_of_the_output(memory):
    inputs = {f"data/{number}": "" for number in range(5)} | {f"data/{name}.py": "x = 1" for name in ("new", "same")}
    build = "cp -a data lib; python3 -Sm compileall lib; sed -i s/1/2/ lib/new.py"
    use = "PYTHONPATH=lib python3 -Sc 'import new; print(new.x)' > out.txt; ls lib/__pycache__/same.*"
    mission = simple(use, [{"contains": "2"}], {"inputs": ["data/"]}, needs=["build"], attempts=1)
    mission["tasks"]["build"] = {"run": build, "outputs": ["lib/"]}
    status = memory.wait(memory.submit(mission, inputs))
    assert status.outcome == "verified", first_failure(status)
