"""Running each deliverable's checks on an empty output. A check that passes then can't tell work from no work."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from mission.model.jobs import Duty, Review, Site
from mission.model.paths import within
from mission.model.records import Blob, Evidence, Files, Request
from mission.rules import duties, planning
from workers.bench import Bench
from workers.examine import tried
from workers.interrupt import Halt

EMPTY = Blob(sha256=hashlib.sha256().hexdigest(), size=0)
# Where someone is waiting, a check gets no longer than this to fail on nothing.
HURRIED_SECONDS = 10


def probe(request: Request, bench: Bench, hurried: bool) -> Iterator[Evidence]:
    """When `hurried`, a deliverable is left as soon as one of its checks has failed."""
    specification = request.specification
    site = Site("probe", 0, datetime.now(UTC), request, tuple(planning.first_hosts(request)))
    review = Review(whole=False, trials=[], job=None, outputs={}, site=site, step=None)
    # A change to a repository has a gate of its own: something has to fail at the base.
    for name in [name for name in specification.deliverables if not specification.is_change(name)]:
        counted = (duty for duty in duties.of_deliverable(specification, name) if duty.check.counts)
        for duty in sorted(counted, key=lambda duty: not (duty.check.confirm or duty.check.reads_a_file)):
            evidence = _on_nothing(review, duty, bench, hurried)
            yield evidence
            if hurried and evidence.result == "failed":
                break


def _on_nothing(review: Review, duty: Duty, bench: Bench, hurried: bool) -> Evidence:
    request, check = review.site.request, duty.check
    deliverable = request.specification.deliverables[duty.deliverable or ""]
    if check.confirm:
        return duty.evidence("failed", "the operator can say no")
    elsewhere = check.reads_a_file and not (deliverable.file and within(duty.file or "", deliverable.file))
    if elsewhere or (check.http and deliverable.file):
        return duty.evidence("passed", "it never looks at the file")
    if check.http:
        from workers.web.probe import once

        # For an effect, doing nothing leaves the world as it is now.
        with Halt().after(HURRIED_SECONDS):
            found = once(check.http, bench.hosts(review.site))
        return duty.evidence(found.result, found.why)
    files: Files = {}
    for each in (deliverable, *(request.specification.deliverables[other] for other in deliverable.reads)):
        if each.file and each.file.endswith("/"):
            files[check.file if check.file and check.file.startswith(each.file) else f"{each.file}empty"] = EMPTY
        elif each.file:
            files[each.file] = EMPTY
    if hurried:
        duty = replace(duty, check=check.model_copy(update={"timeout": min(check.seconds, HURRIED_SECONDS)}))
    return tried(review, duties.laid_out(request, duty, files), bench, Halt())
