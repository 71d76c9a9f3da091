"""The errors that say nothing of the work. Whatever raises one is deferred and tried again, and costs no attempt."""

from mission.domain.records import Outage, Usage
from mission.errors import Unavailable


class OutageError(Unavailable):
    """Carries an outage. A worker reports that, and a verifier records it in place of a verdict."""

    def __init__(self, outage: Outage, usage: Usage | None = None) -> None:
        super().__init__(outage.reason)
        self.outage = outage
        # What a call used before it broke off, and the calls that were answered before it as part of the same work.
        self.usage = [usage] if usage else []


class HostFault(OutageError):
    """The machine under a worker or a verifier has failed it.

    Raise this only for what no mission can bring about, since it is tried again without end. Unless it is known to
    come `before_work`, a task with side effects waits for the operator, as it does when its worker is lost.
    """

    def __init__(self, reason: str, before_work: bool = False) -> None:
        super().__init__(Outage(reason=reason, of_host=True, cut_off=not before_work))


class StoreFault(HostFault):
    """The store for large artifacts can't be used from this host."""
