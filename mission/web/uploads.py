"""Submits a mission that arrives over HTTP. Its files are saved in an empty folder, and nothing else is read."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

from starlette.datastructures import FormData, UploadFile

from mission.errors import Fault, Invalid
from mission.intake.document import LARGEST_FILE_BYTES
from mission.service import Service
from mission.system.platforms import require_writable_name

MOST_FILES = 1000
REMEDY = "send the mission file as the body, or as the part `mission` beside parts named `files` or `executables`"
FILE = {"type": "string", "format": "binary"}
FILES = {"type": "array", "items": FILE}
PARTS = {
    "mission": FILE | {"description": "The mission file."},
    "files": FILES | {"description": "What it names, each with its relative path as its filename."},
    "executables": FILES | {"description": "The same, with the run bit."},
}
SCHEMA = {
    "required": True,
    "content": {
        "application/json": {"schema": {"type": "object", "description": "A mission that names no files."}},
        "multipart/form-data": {"schema": {"type": "object", "required": ["mission"], "properties": PARTS}},
    },
}


def submit(service: Service, text: bytes, form: FormData, key: str | None) -> str:
    with tempfile.TemporaryDirectory(prefix="mission-upload-") as folder:
        # The fast parser is chosen by the name, and this one can't clash with an upload's.
        file = Path(folder, Path(folder).name + (".json" if text.lstrip().startswith(b'{"') else ".yaml"))
        file.write_bytes(text)
        for field, part in form.multi_items():
            if field != "mission":
                _save_part(Path(folder), field, part)
        try:
            return service.submit(file, key)
        except Invalid as error:
            plain = (replace(f, file="mission", remedy=f.remedy.replace(folder, "the upload")) for f in error.faults)
            raise Invalid(list(plain)) from None


async def mission_text(form: FormData) -> bytes:
    part = form.get("mission")
    if part is None:
        raise _fault("there is no mission", REMEDY)
    return part.encode() if isinstance(part, str) else await part.read(LARGEST_FILE_BYTES + 1)


def _save_part(folder: Path, field: str, part: UploadFile | str) -> None:
    if field not in ("files", "executables") or isinstance(part, str):
        raise _fault(f"the part `{field}` is not an uploaded file", REMEDY)
    path = PurePosixPath(part.filename or "")
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise _fault(f"the filename `{path}` leaves the mission's folder", "give a path relative to the mission file")
    require_writable_name(str(path))
    try:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (folder / path).open("xb") as file:
            shutil.copyfileobj(part.file, file)
        (folder / path).chmod(0o700 if field == "executables" else 0o600)
    except (OSError, ValueError, RecursionError) as error:
        why = getattr(error, "strerror", None) or "it is not a usable name"
        raise _fault(f"`{path}` can't be stored: {why}", "send each path once, as a plain relative path") from None


def _fault(problem: str, remedy: str) -> Invalid:
    return Invalid([Fault((), problem, remedy)])
