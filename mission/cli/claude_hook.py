"""`mission check` as Claude Code's hook. It reads an event on stdin, and answers with JSON on stdout.

It always exits with 0. Claude Code takes 2, the code of a refusal, as an order to go on, and would do so at every stop.
"""

import hashlib
import json
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mission.cli.options import connect
from mission.cli.terminal import indented
from mission.config.settings import Settings
from mission.domain.text import one_line, safe
from mission.errors import MissionError, Refused
from mission.intake import existing_change, project_settings
from mission.intake.existing_change import ExistingChange
from mission.system.git import Git
from mission.views import markdown
from mission.views.next_steps import is_at_fault
from mission.views.status import Status

MOST_RETURNS = 3
MOST_REASON_CHARACTERS = 8000
TRANSCRIPT_LINES_READ = 50

Flags = Mapping[str, str | None]


class HookEvent(BaseModel):
    session_id: str
    hook_event_name: str = "Stop"
    cwd: Path = Path()
    transcript_path: Path | None = None
    # Whether the agent is going on because a hook has sent it back.
    stop_hook_active: bool = False


class Session(BaseModel):
    """What is remembered from one event to the next."""

    top: Path
    base: str
    # Whether `base` is known to be where the agent began.
    from_start: bool = True
    # The digests of the change that was there before the agent, and of the one that was checked last.
    found: str | None = None
    checked: str | None = None
    mission: str | None = None
    # How often in a row the agent has been sent back.
    returns: int = 0


def answer(agent: str, base: str | None, flags: Flags, has_other_options: bool) -> None:
    if agent.lower() != "claude":
        raise Refused(f"there is no hook `{agent}`; the only one is `claude`")
    if sys.stdin is None or sys.stdin.isatty():
        raise Refused("Claude Code runs this, with an event on stdin; name it in .claude/settings.json")
    try:
        if has_other_options:
            raise Refused("--hook takes none of --head, --markdown and --json")
        reply = _reply(HookEvent.model_validate_json(sys.stdin.read()), base, flags)
    except (ValidationError, UnicodeError):
        reply = _let_stop("not verified: stdin is not an event of Claude Code's")
    except (MissionError, OSError) as error:
        reply = _let_stop(f"not verified, as it can't be checked: {error}")
    if reply:
        print(json.dumps(reply))


def _reply(event: HookEvent, base: str | None, flags: Flags) -> dict[str, str] | None:
    if event.hook_event_name not in ("SessionStart", "Stop"):
        raise Refused(f"this is a hook for SessionStart and Stop, and not for {event.hook_event_name}")
    home = Settings.load().home
    file = home / "hooks" / f"{hashlib.sha256(event.session_id.encode()).hexdigest()}.json"
    session = _load(file)
    git = existing_change.open_repository(session.top if session else event.cwd)
    if event.hook_event_name == "SessionStart":
        # It comes again when a session is resumed or compacted.
        if session is None:
            _save(file, session := Session(top=git.folder, base=git.commit_at("HEAD") or "HEAD"))
            session.found = existing_change.read(git, base, None, [home]).digest
            _save(file, session)
        return None
    if session is None:
        began = _head_at_start(git, event.transcript_path)
        session = Session(top=git.folder, base=began or git.commit_at("HEAD") or "HEAD", from_start=bool(began))
        _save(file, session)
    change = existing_change.read(git, base or session.base, None, [home])
    doubt = (
        "" if base or session.from_start else " (the agent's earlier commits are not seen; add the SessionStart hook)"
    )
    if not change.patch or change.digest == session.found:
        return _let_stop(f"not verified: the agent has changed nothing in {change}{doubt}")
    is_repeat = change.digest == session.checked
    status = _judge(change, flags, session, file)
    session.checked, session.returns = change.digest, session.returns if event.stop_hook_active else 0
    asks = any(each.missing == "approval" for each in status.blockers)
    # A question is for the user, once the agent has had its chance to make it needless.
    is_mendable = (asks and not is_repeat) or (is_at_fault(status) and not (is_repeat and session.returns))
    goes_back = is_mendable and session.returns < MOST_RETURNS
    session.returns += goes_back
    _save(file, session)
    if goes_back:
        return {"decision": "block", "reason": _reason(status, asks)}
    if status.outcome == "verified":
        return _let_stop(f"verified: {change}{doubt}, in mission {status.id}")
    return _let_stop(f"not verified: {_why_not(status)}. See `mission status {status.id}`")


def _judge(change: ExistingChange, flags: Flags, session: Session, file: Path) -> Status:
    """Check the change, unless the last mission has: a second try could pass by luck."""
    with closing(connect()) as service:
        if session.mission is None or change.digest != session.checked:
            # Its question, if it has one, is about a tree that is gone.
            with suppress(Refused):
                if session.mission and service.read.status(session.mission).outcome is None:
                    service.cancel(session.mission)
            session.mission = service.check(change, project_settings.choose(change.git, change.base, flags))
            session.checked = None
            _save(file, session)
        return service.read.wait(service.read.resolve(session.mission, for_work=True), None)


def _why_not(status: Status) -> str:
    if status.blockers:
        return "it waits for you"
    if is_at_fault(status):
        return "the change fails its checks"
    return one_line(next((output for _, output in markdown.objections(status)), status.reason or status.status), 300)


def _reason(status: Status, asks: bool) -> str:
    found = "\n".join(f"{one_line(label, 300)}\n{indented(output, 2)}" for label, output in markdown.objections(status))
    advice = "Mend the change, and don't weaken the tests."
    if asks:
        advice = (
            "Only the user may accept this. Mend it if you can, such as with a test that fails without your change."
        )
        advice += " If it is meant, change nothing, tell the user why, and stop."
    found = markdown.shortened(found or status.reason or "", MOST_REASON_CHARACTERS)
    return safe(f"`mission check` has not verified your change.\n\n{found}\n\n{advice}")


def _let_stop(message: str) -> dict[str, str]:
    return {"systemMessage": safe(f"mission check: {message}")}


def _head_at_start(git: Git, transcript: Path | None) -> str | None:
    """Look in the reflog for where HEAD was at the transcript's first entry."""
    if transcript is None:
        return None
    with suppress(OSError), transcript.expanduser().open("rb") as lines:
        for line in islice(lines, TRANSCRIPT_LINES_READ):
            with suppress(ValueError, KeyError, TypeError, MissionError):
                seconds = int(datetime.fromisoformat(json.loads(line)["timestamp"]).timestamp())
                return git.commit_at(f"HEAD@{{{seconds} +0000}}")
    return None


def _load(file: Path) -> Session | None:
    return Session.model_validate_json(file.read_bytes()) if file.exists() else None


def _save(file: Path, session: Session) -> None:
    for folder in (file.parents[1], file.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.with_suffix(".new").write_text(session.model_dump_json(), "utf-8")
    file.with_suffix(".new").replace(file)
