"""Makes a group's members from its items. An item may be a worker's words, so it is only ever written in as a value."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any, NoReturn

from pydantic import JsonValue, ValidationError

from mission.domain import item_files, templates, variables
from mission.domain.groups import MOST_COMPETITORS, MOST_MEMBERS, Each, Member, Part, member_patch
from mission.domain.mission_file import Task
from mission.domain.network import check_url
from mission.domain.paths import select, without_folders, without_slash
from mission.domain.plans import Patch, Request, Step
from mission.domain.records import Blob, Files
from mission.domain.text import one_line, suggestion
from mission.domain.values import digest, jsonable, share_empty_values
from mission.errors import Fault, Invalid, Place, UnplacedFault
from mission.rules.verification import required_checks

LONGEST_LABEL = 40
LONGEST_NAME_BYTES = 255
LONGEST_PATH_BYTES = 3000
MOST_KEYS = 1000


def refuse(group: str, problem: str, remedy: str) -> NoReturn:
    raise Invalid([Fault(("tasks", group, "each"), problem, remedy)])


def require_readable(group: Step, blob: Blob | None) -> Blob:
    """Refuse a file of items that is missing or too large, before it is read."""
    assert group.task.each
    if blob is None:
        refuse(group.id, f"there is no file `{group.task.each.file}`", "have one of its `needs` write it")
    if blob.size > item_files.LARGEST_BYTES:
        problem = f"`{group.task.each.file}` is over {item_files.LARGEST_BYTES // 2**20} MB"
        refuse(group.id, problem, "list names or paths in it, and keep the data in other files")
    return blob


def read_items(group: Step, data: bytes) -> list[JsonValue]:
    assert group.task.each
    path = group.task.each.file or ""
    try:
        return item_files.read(path, data)
    except UnplacedFault as error:
        refuse(group.id, f"`{path}` gives no items, as {error.args[0]}", error.args[1])


def parts(group: Step, size: int, files: Files, read: Sequence[JsonValue] = ()) -> list[Part]:
    """Split up the items of a group that is not `of` another. `read` are the items of its file, if it has one."""
    each = group.task.each
    assert each
    items = each.items or read
    if each.matrix is not None:
        # The ledger keeps no order of keys.
        keys = sorted(each.matrix)
        _require_size(group, math.prod(map(len, each.matrix.values())))
        items = [dict(zip(keys, values, strict=True)) for values in product(*(each.matrix[key] for key in keys))]
    elif each.files is not None:
        items = sorted({path for pattern in each.files for path in without_folders(select(files, pattern))})
    _require_size(group, len(items))
    labels = _labels(items)
    shared: dict[str, Any] = {"group": group.id, "is_file": each.files is not None, "listed_in": each.file}
    return [
        Part(first_index=at, items=list(items[at : at + size]), labels=list(islice(labels, size)), **shared)
        for at in range(0, len(items) or 1, size)
    ]


def part_id(group: str, first_index: int) -> str:
    """Name the step that holds a part. No task's id has a `#`."""
    return f"{group}#{first_index}"


def with_part(group: Step, part: Part) -> Step:
    """Copy a group with just one part of its items, or of those of the group that it is `of`."""
    assert group.task.each
    task = group.task.model_copy(update={"each": Each(of=group.task.each.of)})
    own = part.model_copy(update={"group": group.id})
    return group.model_copy(update={"id": part_id(group.id, part.first_index), "task": task, "part": own})


def _require_size(group: Step, size: int) -> None:
    if size > (most := MOST_COMPETITORS if group.task.keep else MOST_MEMBERS):
        refuse(group.id, f"it has over {most:,} items", "use fewer, or give each member several")


def steps(request: Request, holder: Step) -> dict[str, Step]:
    """Make the step of each member of a part. Raises Invalid at the first item that can't be written in."""
    part = holder.part
    assert part
    group = holder.model_copy(update={"id": part.group, "part": None})
    task, competes = group.task, bool(group.task.keep)
    if not part.items and (key := next((key for key in ("keep", "edits", "delivers") if getattr(task, key)), None)):
        refuse(group.id, f"it has `{key}` and no items", "give it at least one")
    assert task.each
    source, common = task.each.of, task.model_copy(update={"each": None, "tolerate": None})
    varying = {key: value for key, value in jsonable(common).items() if "{{" in str(value)}
    traits: dict[str, Any] = {"followers": [], "paired": [], "rivals": [], "follows": [], "required": None}
    traits["tolerant"] = [name for name in group.tolerant if name not in group.paired]
    # A competitor is judged as the whole group would be. Any other member is only a part.
    reads = {name: maker for name, maker in group.reads.items() if maker != group.id}
    traits |= {"reads": reads} if competes else {"deliverables": [], "reads": {}, "complete": False}
    pattern, made = group.model_copy(update=traits), {}
    for label, member in part.members:
        name, own = f"{group.id}.{label}", _filled(group.id, varying, member)
        changes: dict[str, Any] = {"id": name, "member": member}
        changes["dependents"] = [group.id, *(f"{follower}.{label}" for follower in group.followers)]
        if source:
            twin = f"{source}.{label}"
            own["needs"] = [twin if need == source else need for need in task.needs]
            changes["sources"] = {twin if need == source else need: url for need, url in group.sources.items()}
            changes["patches"] = [
                _of_member(each, label) if each.task in group.paired else each for each in group.patches
            ]
        if group.patch and not competes:
            changes["patch"] = member_patch(group.patch, group.id, name)
        if "files" in own:
            changes["files"] = _own_files(group, member, own["files"])
        step = pattern.model_copy(update=changes | {"task": share_empty_values(common.model_copy(update=own))})
        made[name] = share_empty_values(step if group.required is None else _with_required(request, group, step))
    return made


def _of_member(patch: Patch, label: str) -> Patch:
    return Patch(name := f"{patch.task}.{label}", member_patch(patch.path, patch.task, name))


def _with_required(request: Request, group: Step, member: Step) -> Step:
    """Give a member the checks that its group was compiled with, and its own in place of the group's patterns."""
    own = iter(required_checks.of_step(request.specification, member))
    kept = (each for each in group.required or [] if group.task.keep or each.scope != "deliverable")
    required = [next(own) if each.scope == "task" else each for each in kept]
    return member.model_copy(update={"required": required})


def _own_files(group: Step, member: Member, paths: list[str]) -> Files:
    found = [select(group.files, without_slash(path)) for path in paths]
    if missing := next((path for path, files in zip(paths, found, strict=True) if not files), None):
        _refuse_item(group.id, member, f"names `{one_line(missing)}` in `files`, which was not there", "add that file")
    return {path: blob for files in found for path, blob in files.items()}


def _labels(items: Sequence[JsonValue]) -> Iterator[str]:
    """Name each member after its item, so that it keeps its id when other items come and go."""
    counts, taken = Counter[str](), set[str]()
    for whole in items:
        item = whole
        if isinstance(item, dict):
            named = (item[key] for key in sorted(item) if key.lower() in ("id", "name"))
            item = next(named, [item[key] for key in sorted(item)])
        words = "-".join(map(templates.as_text, item if isinstance(item, list) else [item]))
        label = base = re.sub(r"[^\w.]+", "-", words[: 4 * LONGEST_LABEL]).strip("-.")
        if not base or len(base.encode()) > LONGEST_LABEL:
            start = base.encode()[: LONGEST_LABEL - 9].decode(errors="ignore")
            label = base = f"{start}-{digest(whole)[:8]}".lstrip("-")
        while label in taken:
            counts[base] += 1
            label = f"{base}-{counts[base] + 1}"
        taken.add(label)
        yield label


def _refuse_item(group: str, member: Member, problem: str, remedy: str) -> NoReturn:
    shown = one_line(templates.as_text(member.item)[:200].encode(errors="replace").decode().replace("\0", "?"), 80)
    refuse(group, f"the item `{shown}`, at index {member.index}, {problem}", remedy)


def _filled(group: str, varying: dict[str, Any], member: Member) -> dict[str, Any]:
    """Write an item into the keys that have placeholders, and return those as a task's fields."""
    fields = member.fields
    if len(fields) > MOST_KEYS:
        _refuse_item(group, member, f"has over {MOST_KEYS:,} keys", "keep the data in a file")
    for value in (member.item, *fields.values()):
        if problem := variables.unfit(templates.as_text(value)):
            _refuse_item(group, member, problem, "list names or paths, and keep the data in files")

    def value_of(name: str) -> JsonValue:
        if not name.startswith("item."):
            return member.item if name == "item" else member.index if name == "index" else "{{"
        key = name.removeprefix("item.")
        if len(found := [key] if key in fields else [each for each in fields if each.lower() == key.lower()]) != 1:
            known = f"it has {one_line(', '.join(sorted(fields)))}" if fields else "write `{{ item }}` for all of it"
            _refuse_item(group, member, f"has no key `{key}`", suggestion(key, fields, known))
        return fields[found[0]]

    def change(text: str, slot: templates.Slot, place: Place) -> JsonValue:
        if slot in ("command", "fixed"):
            return text
        filled = templates.fill(text, slot, templates.ITEM, value_of)
        if slot in ("path", "url"):
            values = [value_of(name) for name in templates.ITEM.findall(text)]
            if values and (fault := (_path_fault if slot == "path" else _url_fault)(text, str(filled), values)):
                _refuse_item(group, member, *fault)
        if place[0] == "edits":
            # `edits` holds globs, and a name such as `[id].tsx` has to match itself.
            return templates.ITEM.sub(
                lambda m: re.sub(r"[\\*?\[]", r"\\\g<0>", templates.as_text(value_of(m[1]))), text
            )
        return filled

    if not varying:
        return {}
    try:
        own = Task.model_validate(templates.rewrite(varying, change))
    except ValidationError as error:
        first = error.errors()[0]
        _refuse_item(group, member, f"doesn't fit in `{first['loc'][0]}`", first["msg"].removeprefix("Value error, "))
    return {field: getattr(own, field) for field in ("params" if key == "with" else key for key in varying)}


def _path_fault(pattern: str, path: str, values: list[JsonValue]) -> tuple[str, str] | None:
    if any(isinstance(value, dict | list) for value in values):
        return f"is not text, and so can't stand in `{pattern}`", "name one of its keys, as in `{{ item.KEY }}`"
    remedy = "use items that are plain names, or `{{ index }}` in the path"
    folder, tidy = templates.before_item(pattern).rpartition("/")[0], posixpath.normpath(path)
    if ".." in path.split("/") or any(str(value).startswith("/") for value in values) or path.startswith("/"):
        return f"leaves the folder of `{pattern}`", remedy
    if (
        any(value in ("", None) for value in values)
        or tidy == (folder or ".")
        or path.endswith("/") != pattern.endswith("/")
    ):
        return f"gives no name in `{pattern}`", remedy
    encoded = path.encode()
    if len(encoded) > LONGEST_PATH_BYTES or max(map(len, encoded.split(b"/"))) > LONGEST_NAME_BYTES:
        return f"is too long for `{pattern}`", remedy
    return (
        (f"has a control character, and so can't stand in `{pattern}`", remedy)
        if re.search("[\0-\x1f\x7f]", path)
        else None
    )


def _url_fault(pattern: str, url: str, values: list[JsonValue]) -> tuple[str, str] | None:
    if {".", ".."} & {*re.split("[?#]", url)[0].split("/")} and any(value in (".", "..") for value in values):
        return f"leaves the path of `{pattern}`", "take it out"
    try:
        check_url(url)
    except ValueError as error:
        return f"gives no URL in `{pattern}`", str(error)
    return None
