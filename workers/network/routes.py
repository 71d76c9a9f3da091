"""Works out from an agent's table which providers it uses, and points it at the gateway for each."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from mission.config.agent_presets import Preset
from mission.config.operator_file import Agent
from mission.config.providers import PROVIDERS

# It stands for the gateway's URL, which is known only once the sandbox starts.
GATEWAY = "<gateway>"
GATEWAY_VARIABLE = "MISSION_GATEWAY"
# How Codex, OpenCode and Aider are given a provider's address in their arguments or settings.
ADDRESS = re.compile(r"""(?i)((?:base_?url|api[_-]base)["'\s:=\0]{1,8})(https?://[^\s"',}\0]+)""")
SETTINGS_VARIABLES = re.compile(r"OPENCODE_CONFIG_CONTENT|AIDER_\w+_API_BASE")
ANY_PROVIDER = {name: (provider.url_variables[0], "") for name, provider in PROVIDERS.items()}


@dataclass(frozen=True)
class Route:
    url: str
    # The keys that may be sent there, by their variables.
    keys: Mapping[str, str]


@dataclass
class Routing:
    """What an agent is started with. A key is still in `environment`, and the gateway replaces it."""

    args: list[str]
    environment: dict[str, str]
    home: dict[str, str]
    routes: list[Route] = field(default_factory=list)

    @property
    def keys(self) -> dict[str, str]:
        return {name: key for route in self.routes for name, key in route.keys.items()}

    def add(self, url: str, keys: Mapping[str, str]) -> str:
        """Return the address at the gateway that leads to a URL."""
        self.routes.append(Route(url.strip().rstrip("/"), keys))
        return f"{GATEWAY}/{len(self.routes) - 1}"


def expanded(command: str) -> str:
    """Have the shell put the gateway's URL in a command. Its placeholder can only stand inside single quotes."""
    return command.replace(GATEWAY, f"'\"${GATEWAY_VARIABLE}\"'")


def route(table: Agent, preset: Preset, secrets: Mapping[str, str]) -> Routing:
    given = {**table.env, **secrets}
    has_key = "GEMINI_API_KEY" in given and given.get("GOOGLE_GENAI_USE_VERTEXAI") != "true"
    routing = Routing(list(table.args), dict(given), preset.home | (preset.key_home if has_key else {}))
    if not table.uses_gateway:
        return routing
    flags = []
    for name, (variable, suffix) in (preset.providers if table.preset else ANY_PROVIDER).items():
        provider = PROVIDERS[name]
        # A file of variables with CRLF leaves white space on each, which no header can hold.
        keys = {each: given[each].strip() for each in provider.keys if given.get(each, "").strip()}
        keys = {alias: keys[each] for each, alias in preset.key_aliases.items() if each in keys} | keys
        named = [each for each in dict.fromkeys([variable, *provider.url_variables]) if given.get(each, "").strip()]
        # With no key to keep, an agent that has the network may have a login of its own that the gateway can't carry.
        if keys or (named and table.network is not True):
            url = routing.add(given[named[0]] if named else provider.url + suffix, keys)
            routing.environment |= keys | dict.fromkeys([variable, *named], url)
            routing.home |= preset.provider_home.get(name, {})
            flags += shlex.split(preset.provider_flags.get(name, "").format(url=url))
    if routing.keys or table.network is not True:
        _route_own_addresses(routing)
    # The operator's own come last, and so win.
    routing.args[:0] = flags
    return routing


def _route_own_addresses(routing: Routing) -> None:
    """Route the addresses that the operator has written in the agent's own terms. Any of its keys may go there."""
    keys = routing.keys

    def routed(text: str) -> str:
        return ADDRESS.sub(lambda found: found[1] + routing.add(found[2], keys), text)

    # An option and its value may be two arguments.
    routing.args = routed("\0".join(routing.args)).split("\0") if routing.args else []
    for name in filter(SETTINGS_VARIABLES.fullmatch, routing.environment):
        routing.environment[name] = routed(f"{name}={routing.environment[name]}").partition("=")[2]
