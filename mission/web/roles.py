"""Which role each route takes. One that doesn't say is an operator's."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute, Match
from starlette.types import Scope

from mission.domain.people import Actor, Role

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

# Whose request is being answered. Every template gets it as `actor`, which is None until someone has signed in.
ACTOR: ContextVar[Actor | None] = ContextVar("actor", default=None)


def open_to(role: Role) -> Callable[[Endpoint], Endpoint]:
    """Let this role and those above it use a route. What the route reads through the service is screened for them."""

    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["least_role"] = role
        return endpoint

    return mark


def least_role(routes: Sequence[BaseRoute], scope: Scope) -> Role:
    """Find the role that a request takes. Anyone may be told that there is no such route."""
    for route in iter_route_contexts(routes):
        if route.matches(dict(scope))[0] == Match.FULL:
            return cast(Role, getattr(route.endpoint, "least_role", "operator"))
    return "viewer"
