"""Moves the work that a new mission takes over to its branch's tip. Nothing is written to the repository."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from mission import artifacts
from mission.domain import change
from mission.domain.plans import BaseCommit
from mission.domain.predecessors import EarlierWork
from mission.domain.records import Blob, Files
from mission.errors import Invalid, Refused
from mission.intake import base_commit, requested_change
from mission.rules.successor import Successor
from mission.system import merging
from mission.system.git import Git, GitError

LANDED = "That work has been merged, so the repository has it now. Change only what is still to be done.\n"

log = logging.getLogger(__name__)


@contextmanager
def onto_tip(
    successor: Successor, onto: str | None, store: artifacts.Store
) -> Iterator[tuple[Successor, dict[Blob, Path]]]:
    """Yield the mission on the base that it should have, and the files that are new in it."""
    request = successor.request
    if not (request.base and request.specification.changes):
        if onto:
            raise Refused(f"mission {successor.predecessor.mission} changes no repository; leave --onto out")
        yield successor, {}
        return
    with tempfile.TemporaryDirectory(prefix="mission-") as folder:
        mover = _Mover(successor, request.base, Path(folder), store)
        try:
            moved = mover.move(onto)
            mover.warn_of_own_commits()
        except GitError as error:
            raise Refused(f"git can't move the change in {request.base.location}: {error}") from None
        yield moved, {} if moved is successor else mover.files


class _Mover:
    def __init__(self, successor: Successor, old: BaseCommit, folder: Path, store: artifacts.Store) -> None:
        assert successor.request.specification.repository
        self._successor, self._old, self._folder, self._store = successor, old, folder, store
        self._repository, self._first = successor.request.specification.repository, successor.predecessor.mission
        self._git = Git.with_user_config(Path(old.location))
        self.files: dict[Blob, Path] = {}

    def move(self, onto: str | None) -> Successor:
        successor, revises = self._successor, self._successor.predecessor.command == "revise"
        # A merge can only land on the tip. Any other change stays on its base while it is revised, unless it is in.
        must_move = bool(onto) or not revises or self._repository.apply == "merge"
        try:
            new = self._pin(ref := onto or self._ref())
        except Invalid as error:
            if not must_move:
                return successor
            raise Refused(f"{error.faults[0].problem}; {error.faults[0].remedy}") from None
        ref = ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")
        if new.commit == self._old.commit:
            if not revises:
                log.warning("`%s` has not moved, so the change is verified again on the same commit", ref)
            return successor.with_request(base=new) if must_move else successor
        work, conflicts = self._moved_work(new)
        had_edits = any(map(_has_edits, successor.predecessor.work.values()))
        is_named = self._is_named_in(new)
        is_in = had_edits and (is_named if conflicts else not any(map(_has_edits, work.values())))
        if is_in and not revises:
            remedy = f"for another branch give --onto; if that mission still waits, `mission cancel {self._first}`"
            raise Refused(f"`{ref}` has the change of mission {self._first} already; {remedy}")
        if not (must_move or is_in or is_named):
            return successor
        successor = successor.with_request(base=new).with_work(work)
        if is_in:
            log.warning("`%s` has the change already, so this is a further change on top of it", ref)
            return self._following_up(successor)
        if conflicts and not successor.request.existing_change:
            log.warning("the change conflicts with `%s` in %s", ref, merging.named(conflicts))
        return self._as_existing(successor, ref, conflicts) if successor.request.existing_change else successor

    def warn_of_own_commits(self) -> None:
        branch = change.branch(self._successor.request, self._first)
        if self._repository.apply != "branch" or not Path(self._old.location).is_dir():
            return
        if (parent := self._git.commit_at(f"refs/heads/{branch}~")) and parent != self._old.commit:
            log.warning("`%s` has other commits than the verified one, and those are not taken over", branch)

    def _ref(self) -> str:
        """Name what the first mission started from, or what is checked out now if that was only a commit."""
        if branch := self._old.branch:
            return branch
        return "HEAD" if self._old.commit.startswith(self._repository.ref.lower()) else self._repository.ref

    def _pin(self, ref: str) -> BaseCommit:
        old, request, pack = self._old, self._successor.request, self._folder / "pack"
        location = Path(old.location, old.subfolder)
        repository = self._repository.model_copy(update={"path": "./", "ref": ref})
        # The mission file or a fixture may have been committed since.
        private = [location / path for path in (*old.private, *old.uncommitted_private)]
        private += [Path(request.origin or "", path).resolve() for path in request.fixtures]
        new = base_commit.pin(repository, location, private, pack)
        self.files[new.pack] = pack
        return new.model_copy(update={"branch": new.branch or (old.branch if ref == old.branch else None)})

    def _is_named_in(self, new: BaseCommit) -> bool:
        """Whether a commit since the old base has the first mission's trailer, which a squash or a rebase keeps."""
        since = [f"^{self._old.commit}"] if self._git.commit_at(self._old.commit) else []
        return bool(self._git("rev-list", "-1", "-F", f"--grep=Mission: {self._first}", new.commit, *since, "--"))

    def _moved_work(self, new: BaseCommit) -> tuple[dict[str, EarlierWork], list[str]]:
        """Move each task's patch, upstream ones first, so that each still answers for its own `edits`."""
        old, work = self._old, dict(self._successor.predecessor.work)
        (self._folder / "trees").mkdir()
        trees = merging.Trees(self._folder / "trees", self._git, old.subfolder, {*old.private, *new.private})
        if not self._git.without_fetching().commit_at(old.commit):
            with self._path(old.pack).open("rb") as pack:
                trees.git("index-pack", "--stdin", stdin=pack)
        moved: Files = {}
        conflicts: set[str] = set()
        for name, each in sorted(work.items(), key=lambda item: list(change.only_patches(item[1].outputs))):
            upstream = {path: moved[path] for path in sorted(each.patches) if path in moved}
            changes: dict[str, object] = {"patches": upstream}
            for path, blob in change.only_patches(each.outputs).items():
                before = [self._path(blob) for blob in change.only_patches(each.patches).values()]
                present = trees.patched(new.commit, map(self._path, upstream.values()))
                earlier = trees.patched(old.commit, [*before, self._path(blob)])
                merged = trees.merge(trees.patched(old.commit, before), present, earlier)
                trees.write_patch(present, merged.tree, file := self._folder / f"{len(self.files)}.patch")
                moved[path] = self._add(file)
                changes["outputs"] = each.outputs | {path: moved[path]}
                changes["landed"] = each.landed or bool(blob.size and not (moved[path].size or merged.conflicts))
                if own := [each.removeprefix(old.subfolder) for each in merged.conflicts]:
                    changes |= {"origin": None, "problem": f"{each.problem}{merging.describe_conflicts(own)}\n"}
                    conflicts.update(own)
            work[name] = each.model_copy(update=changes)
        return work, sorted(conflicts)

    def _following_up(self, successor: Successor) -> Successor:
        """Empty every patch, as the base has them all."""
        work = {}
        for name, each in successor.predecessor.work.items():
            own = dict.fromkeys(change.only_patches(each.outputs), self._empty)
            changes = {"outputs": each.outputs | own, "patches": dict.fromkeys(each.patches, self._empty)}
            work[name] = each.model_copy(update=changes | ({"landed": True, "problem": LANDED} if own else {}))
        # The commit is named for what it adds.
        text, first = successor.predecessor.feedback[-1].text, successor.request.specification.objective
        successor = successor.with_request(names=successor.request.names and requested_change.names(text))
        return successor.with_work(work).with_objective(f"{text}\n\nThis follows: {first}")

    def _as_existing(self, successor: Successor, ref: str, conflicts: list[str]) -> Successor:
        """Give the task of `mission check` the moved patch in place of its own."""
        if conflicts:
            remedy = f"have an agent resolve that with `mission revise {self._first} TEXT --onto {ref}`, or use git"
            raise Refused(f"the change conflicts with `{ref}` in {merging.named(conflicts)}; {remedy}")
        plan = {
            name: planned.model_copy(update={"files": {change.EXISTING: blob}})
            for name, planned in successor.plan.items()
            for blob in successor.predecessor.work[name].outputs.values()
        }
        assert successor.request.base
        objective = f"Check the change of mission {self._first} against {successor.request.base.commit[:12]}"
        return successor._replace(plan=plan).with_objective(objective)

    @cached_property
    def _empty(self) -> Blob:
        (file := self._folder / "empty").touch()
        return self._add(file)

    def _add(self, file: Path) -> Blob:
        self.files.setdefault(blob := artifacts.describe(file), file)
        return blob

    def _path(self, blob: Blob) -> Path:
        if blob in self.files:
            return self.files[blob]
        if not (file := self._folder / "stored" / blob.sha256).exists():
            artifacts.save(self._store, blob, file)
        return file


def _has_edits(work: EarlierWork) -> bool:
    return any(blob.size for blob in change.only_patches(work.outputs).values())
