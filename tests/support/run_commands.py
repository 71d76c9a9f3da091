"""`run_commands.py COMMANDS`: run a JSON list of `mission` commands, and print each one's output as a line of JSON."""

import gc
import io
import json
import sys
from contextlib import redirect_stdout
from importlib.metadata import entry_points

main = entry_points(group="console_scripts")["mission"].load()
for arguments in json.loads(sys.argv[1]):
    sys.argv, code = ["mission", *arguments], 0
    with redirect_stdout(io.StringIO()) as output:
        try:
            main()
        except SystemExit as ending:
            code = ending.code
    if code:
        sys.exit(f"{arguments} exited with {code}: {output.getvalue()}")
    print(json.dumps(output.getvalue()))
    # A command leaves its connections for the end of its process to close.
    gc.collect()
