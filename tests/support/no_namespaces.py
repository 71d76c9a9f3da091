"""`python -m tests.support.no_namespaces COMMAND` runs a command where no user namespace can be made."""

import os
import sys

from mission.local import programs
from mission.system.namespaces import bubblewrap_fault

if __name__ == "__main__":
    bwrap = programs.ensure("bwrap")
    forbid = [bwrap, "--unshare-user", "--disable-userns", "--die-with-parent", "--dev-bind", "/", "/"]
    command = [*([] if bubblewrap_fault(bwrap) else forbid), *sys.argv[1:]]
    os.execvp(command[0], command)
