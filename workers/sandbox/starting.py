"""Decides whose fault it is when a sandbox doesn't start: the host's, or that of the command and its folder."""

import secrets
from collections.abc import Callable
from contextlib import suppress

from mission.domain.outages import HostFault
from workers.folders import Folder, remove
from workers.output_log import Log, readable
from workers.sandbox.interface import REMEDY, Command, NotStarted

TRIAL_SECONDS = 60


def run_or_blame(run: Callable[[Command], int], command: Command) -> int:
    """If a command doesn't start, and an empty one in a new folder doesn't either, raise HostFault.

    Otherwise it gets a second try, in case the fault has passed. Work can keep its own next command from starting, as
    by removing its folder, and must not get endless attempts for that.
    """
    with suppress(NotStarted):
        return run(command)
    folder, log = Folder(command.folder.root.with_name(secrets.token_hex(8))), Log()
    try:
        for name in ("home", "tmp", "work"):
            (folder.root / name).mkdir(parents=True)
        run(Command("true", folder, command.stop, TRIAL_SECONDS, log.write, private=(), network=command.network))
    except (NotStarted, OSError) as error:
        said = readable(log.finish(), most=1000)
        raise HostFault(f"{error}{said and f' ({said})'}; {REMEDY}", before_work=True) from None
    finally:
        remove(folder.root)
    return run(command)
