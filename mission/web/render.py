"""From facts to HTML. Every value is escaped, and cleared of characters that could hide or reorder text."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from mission.domain.text import one_line, safe
from mission.ledger.connection import Ledger
from mission.rules.verification.verdict import STOPS
from mission.service import dashboard
from mission.views.status import AUTHORS

STATIC = Path(__file__).with_name("static")
# Each tone has a sign of its own beside its colour.
SIGNS = {"good": "✓", "bad": "✕", "busy": "▸", "wait": "!", "idle": "○", "off": "-"}
TONES = {
    **dict.fromkeys(["verified", "completed", "done", "passed", "present"], "good"),
    **dict.fromkeys(["failed", "error", "missing", "lost", "absent", "objective_failed", "task_failed"], "bad"),
    **dict.fromkeys(["budget_exhausted", "timed_out"], "bad"),
    **dict.fromkeys(["running", "claimed", "reported"], "busy"),
    **dict.fromkeys(["blocked", "held", "asked", "deferred", "stopping"], "wait"),
    **dict.fromkeys(["cancelled", "fenced", "released"], "off"),
}


def page(template: str, given: dashboard.Facts, **more: object) -> str:
    return _templates().get_template(f"{template}.html").render({"live": True} | given | more)


def report(ledger: Ledger, mission_id: str) -> str:
    """The mission's page, with its style inside it and no script."""
    style = (STATIC / "style.css").read_text("utf-8")
    allowed = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    found = dashboard.mission(ledger, mission_id, dashboard.Search(), dashboard.MOST_DRAWN)
    return page("mission", found, live=False, style=Markup(style), style_hash=allowed)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mission.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"SIGNS": SIGNS, "STOPS": STOPS, "AUTHORS": AUTHORS}
    templates.filters |= {"tone": lambda state: TONES.get(state, "idle"), "lasting": _lasting, "one_line": one_line}
    templates.filters |= {"utc": _utc, "count": "{:,}".format, "segment": lambda text: quote(safe(text), safe="")}
    templates.filters["ticked"] = _ticked
    return templates


def _ticked(message: str) -> Markup:
    """The runtime's messages put names in backticks."""
    parts = enumerate(message.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts)


def _plain(value: object) -> object:
    if isinstance(value, str):
        return Markup(safe(value)) if isinstance(value, Markup) else safe(value)
    return "" if value is None else value


def _utc(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _lasting(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"
