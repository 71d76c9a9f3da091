"""An agent for the `memory` fixture. It runs each line of its task and its feedback that starts with `$ `."""

from dataclasses import replace

from mission.config.operator_file import Agent
from mission.domain.fleet import Offer
from tests.support import inline_roles
from workers.agents import find_agent

SCRIPT = """eval "$(sed -nE 's/^(.*the work: )?\\$ //p' "$MISSION_PROMPT")" """


def add_agent(project, monkeypatch):
    context = project.roles.worker_context
    agent = find_agent("script", Agent(command=["bash", "-ec", SCRIPT]), context.sandbox, {})
    project.roles.worker_context = replace(context, agent=agent)
    monkeypatch.setitem(inline_roles.POOL.adapters, "agent", Offer(authority="observe"))
