"""`python3 scripts/install.py [EXTRAS]` installs this checkout in `.venv`, at the versions of `constraints.txt`.

uv does it in a fraction of pip's time, but reads none of pip's settings. So pip fetches uv, and its settings are passed
on. If one has no counterpart in uv, or uv fails, pip does it all.
"""

import ast
import os
import subprocess
import sys
import venv
from pathlib import Path

PYTHON, UV = Path(".venv/bin/python"), Path(".venv/bin/uv")
PINNED = ["--quiet", "--constraint", "constraints.txt"]
# Variables and not flags, as an address may hold a password. uv parts a list at spaces, and pip at any white space.
VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
LISTS = {"extra-index-url", "trusted-host"}
FLAGS = {"find-links", "constraint"}
# These have no bearing on what is installed, or from where.
IGNORED = {"timeout", "default-timeout", "retries", "disable-pip-version-check", "root-user-action", "progress-bar"}
IGNORED |= {"cache-dir", "no-cache-dir", "require-virtualenv", "break-system-packages", "no-input", "quiet", "verbose"}
IGNORED |= {"config-file", "no-color", "no-python-version-warning"}


def succeeds(command, **options):
    return subprocess.run(command, **options).returncode == 0


def find_pip():
    """Return a pip that installs in the virtualenv, and its settings. Debian may lack either pip or ensurepip."""
    own, quiet = [PYTHON, "-m", "pip"], {"capture_output": True, "text": True}
    # ensurepip takes seconds, so it comes last.
    candidates = [(None, own), (None, [sys.executable, "-m", "pip", "--python", PYTHON])]
    for prepare, pip in [*candidates, ([PYTHON, "-m", "ensurepip"], own)]:
        if not prepare or succeeds(prepare, **quiet):
            # Told to be quiet, pip would list nothing.
            listed = subprocess.run([*pip, "config", "list", "--verbose", "--verbose", "--verbose"], **quiet)
            if listed.returncode == 0:
                return pip, settings(listed.stdout)
    sys.exit("This Python has neither ensurepip nor pip. Install python3-venv, and run make again.")


def settings(listed):
    """Read what `pip config list` printed, giving its sections pip's own order."""
    found = {}
    for section in ("global.", "install.", ":env:."):
        lines = (line.removeprefix(section).partition("=") for line in listed.splitlines() if line.startswith(section))
        found |= {name: value for name, _, text in lines if (value := ast.literal_eval(text))}
    return found


def for_uv(given):
    """Return uv's flags and variables for pip's settings, or None if it can't follow them all."""
    if given.keys() - {*VARIABLES, *FLAGS, *IGNORED}:
        return None
    # As pip does, it takes a package from whichever index has the version.
    flags = ["--index-strategy", "unsafe-best-match"]
    flags += [f"--{name}={each}" for name in sorted(FLAGS) for each in given.get(name, "").split()]
    values = {name: " ".join(value.split()) if name in LISTS else value for name, value in given.items()}
    variables = {VARIABLES[name]: value for name, value in values.items() if name in VARIABLES}
    # pip's proxy outranks those of the environment.
    variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), given["proxy"]) if "proxy" in given else {}
    return flags, variables


def main(extras=""):
    if not PYTHON.exists():
        venv.create(".venv", symlinks=True)
    pip, given = find_pip()
    wanted = [*PINNED, "pip", "--editable", f".[{extras}]" if extras else "."]
    wanted += ["--config-settings", "editable_mode=compat"]
    pip_install = [*pip, "install", "--no-compile"]
    if (translated := for_uv(given)) and (UV.exists() or succeeds([*pip_install, *PINNED, "uv"])):
        flags, variables = translated
        if succeeds(
            [UV, "pip", "install", "--no-config", "--python", PYTHON, *flags, *wanted], env=os.environ | variables
        ):
            return 0
        print("uv failed, so pip will try", file=sys.stderr)
    return subprocess.run([*pip_install, *wanted]).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
