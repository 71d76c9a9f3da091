"""The commands that show what a result is worth: `audit`, `export`, `why` and `challenge`."""

import codecs
import getpass
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mission.cli import proof_summary
from mission.cli.options import Id, Json, connect, duration
from mission.cli.terminal import show
from mission.domain.text import safe
from mission.errors import Refused

RECHECK_TIME = "1h"


def audit(
    mission_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A mission in the ledger.")] = None,
    bundle: Annotated[Path | None, typer.Option(metavar="FILE", help="An exported mission. Needs no server.")] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="Fail unless the chain ends at this hash.")] = None,
    trust: Annotated[
        Path | None, typer.Option(metavar="KEY.pub", help="Fail unless this key signed the bundle.")
    ] = None,
    recheck: Annotated[bool, typer.Option("--recheck", help="Run the bundle's checks again, in the sandbox.")] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="S", help=f"End the recheck after this long, in place of {RECHECK_TIME}.")
    ] = None,
) -> None:
    """Replay a mission, and check its hashes, rules, artifacts and tables.

    With --recheck, the exit code is 0 if every check passed again, 1 if one failed, and 3 if some could not be run.
    """
    if bool(bundle) == bool(mission_id):
        raise Refused("give either a mission's id or --bundle FILE")
    if timeout is not None and not recheck:
        raise Refused("--timeout limits a recheck; add --recheck")
    if bundle:
        _audit_bundle(bundle, head, trust, duration("--timeout", timeout or RECHECK_TIME) if recheck else None)
    elif trust or recheck:
        raise Refused("--trust and --recheck work on a bundle; write one with `mission export`, and give --bundle FILE")
    elif mission_id:
        audited = connect().read.audit(mission_id, head)
        proof_summary.print_audit(audited, "the chain, the rules, the artifacts and the tables agree")


def _audit_bundle(path: Path, head: str | None, trust: Path | None, recheck_seconds: float | None) -> None:
    from mission.proof.bundle import audit_bundle
    from mission.proof.keys import read_public_keys

    bundle = audit_bundle(path, head, None if trust is None else read_public_keys(trust))
    signature = proof_summary.describe_signature(bundle)
    proof_summary.print_audit(bundle, "the chain, the rules and the artifacts agree", signature)
    if recheck_seconds is not None:
        from mission.proof.recheck import recheck

        raise typer.Exit(proof_summary.print_recheck(recheck(path, bundle.state, recheck_seconds)))


def export(
    mission_id: Id,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The bundle to write.")],
    sign: Annotated[
        Path | None, typer.Option(metavar="KEY", help="Sign it with this Ed25519 key, in OpenSSH's format.")
    ] = None,
) -> None:
    """Write one file that proves a mission with no server."""
    from mission.proof import keys

    key = None if sign is None else keys.read_private_key(sign, lambda: _passphrase(sign))
    if sign and out.exists() and out.samefile(sign.expanduser()):
        raise Refused(f"{out} is the key itself; give --out the path of a new file")
    signed = [f"signed with the key {keys.fingerprint(key.public_key())}"] if key else []
    proof_summary.print_audit(connect().read.export(mission_id, out, key), f"wrote {out}", *signed)


def _passphrase(key: Path) -> bytes:
    if sys.stdin is None:
        return b""
    if not sys.stdin.isatty():
        return sys.stdin.buffer.readline().removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    return getpass.getpass(safe(f"Passphrase of {key}: ")).encode(errors="surrogateescape")


def why(mission_id: Id, deliverable: Annotated[str, typer.Argument(metavar="DELIVERABLE")]) -> None:
    """Trace a deliverable to its checks, attempts, workers and inputs."""
    for line in connect().read.provenance(mission_id, deliverable):
        show(line.replace("\n", "\n    | "))


def challenge(mission_id: Id, as_json: Json = False) -> None:
    """Run a verified mission's checks on damaged copies of its deliverables, and say what gets through."""
    found = connect().read.challenge(mission_id)
    if as_json:
        print(json.dumps(found.model_dump(mode="json")))
    else:
        for line in found.lines():
            show(line)
    raise typer.Exit(0 if found.reaches("100%") else 1)
