"""Renders the pages. Every value is escaped, and cleared of characters that could hide or reorder text."""

import base64
import hashlib
from datetime import UTC
from pathlib import Path
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from mission.domain.records import MOST_REFUSED_HOSTS
from mission.domain.templates import as_text
from mission.domain.text import one_line, safe
from mission.domain.variables import describe
from mission.rules.verification.evaluation import STOPS
from mission.service import Service
from mission.service.dashboard import MOST_DRAWN, REPORT_PAGES, PageData, Paging, Search
from mission.views.next_steps import budget_flags, next_steps, steps_while_waiting
from mission.views.status import AUTHORS, Status
from mission.web import graph_layout, log_html
from mission.web.previews import Previews, diffs
from mission.web.roles import ACTOR

STATIC = Path(__file__).with_name("static")
# The one that all pages build on comes first.
STYLE_SHEETS = sorted((path.name for path in STATIC.glob("*.css")), key=lambda name: (name != "style.css", name))
# Each tone has a sign of its own beside its colour.
SIGNS = {"good": "✓", "bad": "✕", "busy": "▸", "wait": "!", "idle": "○", "off": "-"}
TONES = {
    **dict.fromkeys(["verified", "completed", "done", "passed", "present", "won", "active"], "good"),
    **dict.fromkeys(["failed", "error", "missing", "lost", "absent", "objective_failed", "task_failed"], "bad"),
    **dict.fromkeys(["budget_exhausted", "timed_out", "faulty"], "bad"),
    **dict.fromkeys(["running", "claimed", "reported"], "busy"),
    **dict.fromkeys(["blocked", "held", "asked", "deferred", "stopping", "tolerated", "overdue", "missed"], "wait"),
    **dict.fromkeys(["cancelled", "fenced", "released", "skipped", "stopped", "paused"], "off"),
    **{"new": "busy", "changed": "wait", "dropped": "off"},
}


def page(template: str, data: PageData, **more: object) -> str:
    actor = ACTOR.get()
    values = {"live": True, "actor": actor} | data | more
    may_decide = bool(values["live"] and actor and actor.is_operator)
    return TEMPLATES.get_template(f"{template}.html").render(values, may_decide=may_decide)


def mission_page(service: Service, mission_id: str, search: Search, limit: int, paging: Paging, **more: object) -> str:
    data = service.dashboard.mission(mission_id, search, limit, paging)
    captions = _group_captions(data["status"]) if data["needs"] else {}
    drawing = graph_layout.draw(data["needs"], max(map(len, captions.values()), default=0)) if data["needs"] else None
    previews = Previews(service.read.store, data["mission"].id, data["delivered_files"], bool(more.get("live", True)))
    return page("mission", data, drawing=drawing, captions=captions, previews=previews, **more)


def _group_captions(status: Status) -> dict[str, str]:
    """Say how each group stands, for its node of the graph."""
    captions = {}
    for name, group in status.groups.items():
        progress = f"a race of {group.size}" if group.keeps_first else group.summary
        captions[name] = f"{status.tasks[name].status} · {'a group' if group.size is None else progress}"
    return captions


def report(service: Service, mission_id: str) -> str:
    """Render a mission's page as one file, with its style inside it and no script."""
    style = "".join((STATIC / name).read_text("utf-8") for name in STYLE_SHEETS)
    allowed = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    paging = Paging(pages_at_once=REPORT_PAGES)
    return mission_page(
        service, mission_id, Search(), MOST_DRAWN, paging, live=False, style=Markup(style), style_hash=allowed
    )


def _inline_code(message: str) -> Markup:
    """Show as code what a message puts in backticks."""
    parts = enumerate([message] if message.count("`") % 2 else message.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts)


def _sanitise(value: object) -> object:
    if isinstance(value, str):
        return Markup(safe(value)) if isinstance(value, Markup) else safe(value)
    return "" if value is None else value


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mission.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_sanitise,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"SIGNS": SIGNS, "STOPS": STOPS, "AUTHORS": AUTHORS, "STYLE_SHEETS": STYLE_SHEETS}
TEMPLATES.filters |= {"duration": _duration, "one_line": one_line, "inline_code": _inline_code, "count": "{:,}".format}
TEMPLATES.filters |= {"params": describe, "as_text": as_text, "dollars": "${:.4f}".format}
TEMPLATES.filters["sentence"] = lambda text: _inline_code(text[:1].upper() + text[1:])
TEMPLATES.filters |= {"coloured": log_html.coloured, "diff_lines": diffs.lines}
TEMPLATES.filters["tone"] = lambda state: TONES.get(state, "idle")
TEMPLATES.filters["utc"] = lambda at: f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
TEMPLATES.filters["segment"] = lambda text: quote(safe(text), safe="")
TEMPLATES.globals |= {
    "MOST_REFUSED_HOSTS": MOST_REFUSED_HOSTS,
    "next_steps": next_steps,
    "steps_while_waiting": steps_while_waiting,
    "budget_flags": budget_flags,
}
