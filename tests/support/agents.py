"""A script that stands in for an agent, and runs the lines of its prompt that start with `$ `."""

from dataclasses import replace

from mission.config.operator_file import Agent
from mission.domain.fleet import Offer
from workers.agents import find_agent

KEY = "the-real-key-0123456789"
# `call PATH [MODEL] [BYTES]` posts to the provider as Claude Code does, and prints the answer.
SCRIPT = """#!/bin/bash
[ "$1" = --version ] && exec echo 1.0
call() {
  python3 -IS - "$@" <<'END'
import http.client, json, os, sys
path, model, size = [*sys.argv[1:], *[None, "claude-sonnet-4-5", 40][len(sys.argv) - 1:]]
host, _, base = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://").partition("/")
key = os.environ["ANTHROPIC_API_KEY"]
connection = http.client.HTTPConnection(host)
body = json.dumps({"model": model, "text": "a b " * (int(size) // 4)})
connection.request("POST", f"/{base}{path}".replace("//", "/"), body, {"x-api-key": key, "x-note": key})
answer = connection.getresponse()
print(answer.status, answer.read().decode())
sys.exit(answer.status != 200)
END
}
eval "$(sed -n 's/^\\$ //p')"
"""


def write_script(folder):
    (script := folder / "agent").write_text(SCRIPT)
    script.chmod(0o755)
    return script


def equip(memory, url=None, **table):
    """Give the in-memory worker the script as a `claude-code` preset, with its provider at `url`."""
    roles, env = memory.client.roles, {"ANTHROPIC_BASE_URL": url} if url else {}
    given = {"preset": "claude-code", "command": [str(write_script(memory.folder.parent))], "env": env} | table
    agent = find_agent("mine", Agent(**given), roles.worker_context.sandbox, {"ANTHROPIC_API_KEY": KEY} if url else {})
    roles.worker_context = replace(roles.worker_context, agent=agent)
    roles.pool = roles.pool.model_copy(update={"adapters": roles.pool.adapters | {"agent": Offer(authority="analyze")}})


def reply(tokens=120):
    return {"model": "claude-sonnet-4-5", "usage": {"input_tokens": tokens - 20, "output_tokens": 20}}
