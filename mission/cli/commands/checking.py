"""The command that verifies a change with no mission file: `check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mission.cli.options import Json, Prove, Setup, Test, connect
from mission.cli.output_file import write_file
from mission.cli.terminal import say
from mission.errors import MissionError, Refused

if TYPE_CHECKING:
    from mission.service import Service

Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the verdict as a pull request's body.")]


def check(
    base: Annotated[str | None, typer.Option(metavar="REF", help="What it starts from. By default, HEAD.")] = None,
    head: Annotated[str | None, typer.Option(metavar="REF", help="A commit, in place of the working tree.")] = None,
    test: Test = None,
    setup: Setup = None,
    prove: Prove = None,
    markdown: Markdown = None,
    as_json: Json = False,
    hook: Annotated[str | None, typer.Option(metavar="claude", help="Answer as Claude Code's hook.")] = None,
) -> None:
    """Verify a change that already exists in this git repository."""
    flags = {"tests": test, "setup": setup, "prove": prove}
    if hook is None:
        raise typer.Exit(_check(base, head, flags, markdown, as_json))
    from mission.cli import claude_hook

    claude_hook.answer(hook, base, flags, has_other_options=bool(head or markdown or as_json))


def _check(base: str | None, head: str | None, flags: dict[str, str | None], out: Path | None, as_json: bool) -> int:
    from mission.cli.follow import follow
    from mission.views import markdown

    # Now too, so that a job which is killed can't leave an earlier run's verdict.
    _write(out, markdown.without_verdict("The check did not end."))
    try:
        mission_id = _submit(service := connect(), base, head, flags, out)
        code = follow(service, mission_id, None, as_json)
    except MissionError as error:
        _write(out, markdown.without_verdict(str(error)))
        raise
    if out:
        _write(out, markdown.report(service.read.retry_while_unavailable(lambda: service.read.status(mission_id))))
    return code


def _submit(
    service: "Service", base: str | None, head: str | None, flags: dict[str, str | None], out: Path | None
) -> str:
    from mission.intake import existing_change, project_settings

    git = existing_change.open_repository(Path.cwd())
    change = existing_change.read(git, base, head, [service.settings.home, *filter(None, [out])])
    if not change.patch:
        raise Refused(
            f"there is no change in {change}, so nothing is verified; for commits, give --base, such as HEAD~"
        )
    settings = project_settings.choose(git, change.base, flags)
    say("\n  ".join([f"checking {change}", *settings.lines()]))
    return service.check(change, settings)


def _write(path: Path | None, text: str) -> None:
    if path:
        write_file(path, text, "give --markdown another file")
