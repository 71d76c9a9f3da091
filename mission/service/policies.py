"""Keeps a submitter's policy from being skipped by roles that have a laxer one."""

from mission.domain.fleet import Policy, policy, stricter_keys, strictest
from mission.domain.plans import Request
from mission.errors import Refused
from mission.ledger import membership
from mission.ledger.connection import LedgerSession


def carrying(session: LedgerSession, request: Request, own: Policy | None) -> Request:
    """Have a request carry its submitter's policy, beside any that it has from an earlier mission."""
    if own is None:
        return request
    stricter = stricter_keys(own, [policy(membership.members(session))])
    if not (stricter or own.model_fields_set):
        return request
    if "authority" not in stricter:
        # The roles' own limit is one that the operator can raise for a mission that is blocked on it.
        own = own.model_copy(update={"authority": "destroy"})
    return request.model_copy(update={"policy": strictest([own, request.policy])})


def require_held(session: LedgerSession, request: Request, own: Policy | None) -> None:
    """Refuse a new plan that would run under a laxer policy than its submitter's. A request never changes."""
    in_force = [policy(membership.members(session)), request.policy]
    if own and any(in_force) and (keys := stricter_keys(own, in_force)):
        problem = f"your policy is stricter than this mission's and its roles' in {', '.join(keys)}"
        raise Refused(f"{problem}; submit it as a new mission, or restart the roles with your operator's file")
