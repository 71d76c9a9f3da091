"""Signed bundles: what a signature covers, what another implementation makes of it, and keys as people have them."""

import base64
import hashlib
import io
import json
import warnings
import zipfile

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from mission.errors import Refused
from mission.proof import attestation
from mission.proof.bundle import ATTESTATION, audit_bundle
from mission.proof.keys import fingerprint, read_private_key, read_public_keys
from mission.rules.replay import AuditFailure
from tests.support.bundles import export, swap_bytes, with_mended_checksum
from tests.support.missions import simple
from tests.support.paths import ROOT

KEY, OTHER = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
TRUSTED = [KEY.public_key()]


def private(key, passphrase=None, form=PrivateFormat.OpenSSH):
    locked = passphrase and PrivateFormat.OpenSSH.encryption_builder().kdf_rounds(1).build(passphrase)
    return key.private_bytes(Encoding.PEM, form, locked or NoEncryption()).decode()


def public(key):
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode() + " a comment, café\n"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


def repack(path, content, signer=None):
    """Write other members under a bundle's own signature, or under a new one by `signer`."""
    comment, packed = zipfile.ZipFile(path).comment, io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, data in content:
            archive.writestr(name, data)
        archive.comment = comment
    body = packed.getvalue()[: -len(comment)]
    if signer:
        comment = attestation.sign_file(hashlib.sha256(body).hexdigest().encode(), signer) + comment[-64:]
    path.with_name("changed.zip").write_bytes(with_mended_checksum(body + comment))
    return path.with_name("changed.zip")


def test_a_bundle_is_signed_and_trusted_by_the_commands(project):
    status = project.run(simple())
    project.write({"key": private(KEY, b"two words"), "key.pub": public(KEY), "other.pub": public(OTHER)})
    project.write({"passphrase": "two words\r\n"})
    signing = ("export", status.id, "--sign", "key", "--out")
    assert "has a passphrase" in project.cli(*signing, "proof.zip", code=2).stderr
    for out, words in [("key", "is the key itself"), ("proof.zip", f"with the key {fingerprint(TRUSTED[0])}")]:
        with (project.folder / "passphrase").open() as passphrase:
            assert words in "".join(project.spawn(*signing, out, stdin=passphrase.fileno()).communicate())

    audit = ("audit", "--bundle", "proof.zip")
    assert f"signed by the trusted key {fingerprint(TRUSTED[0])}" in project.cli(*audit, "--trust", "key.pub").stdout
    assert "its signature was not checked" in project.cli(*audit).stdout
    refused = project.cli(*audit, "--trust", "other.pub", "--recheck", code=1)
    assert "another key signed it" in refused.stderr and not refused.stdout
    assert "work on a bundle" in project.cli("audit", status.id, "--trust", "key.pub", code=2).stderr
    released = ROOT / "tests/released/0.1.0/bundle.zip"
    assert "is not signed" in project.cli("audit", "--bundle", released, "--trust", "key.pub", code=1).stderr


def test_no_byte_of_a_signed_bundle_can_change_even_with_its_checksum_mended(memory):
    whole = (path := export(memory, memory.run(simple()), KEY)).read_bytes()
    assert audit_bundle(path, None, [OTHER.public_key(), *TRUSTED]).signer == fingerprint(TRUSTED[0])
    end = len(whole) - 64
    positions = {*range(60), *range(0, end, 23), *range(end - 200, end)}
    changed = [whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for at in positions for bit in (1, 32)]
    for data in [*changed, b"x" + whole, whole + b"0" * 64, whole[:100] + whole[101:], whole[-64:]]:
        path.write_bytes(with_mended_checksum(data))
        with pytest.raises(AuditFailure, match=r"is not signed|has no signature by"):
            audit_bundle(path, None, TRUSTED)


def test_members_and_statements_cannot_be_moved(memory):
    status = memory.run(simple())
    path = export(memory, status, KEY)
    forged = export(memory, status, OTHER, swap_bytes(memory, b"ok\n", b"no\n"), "forged.zip")
    *own, statement = members(path)
    *others, others_statement = members(forged)
    for content, words in [
        ([*others, statement], "is not about this bundle"),
        ([*own, others_statement], "is not about this bundle"),
        ([*own, members(export(memory, status, OTHER, name="other.zip"))[-1]], "has another signer"),
        ([*own, (ATTESTATION, "[]")], "is not a whole bundle"),
        (own, "is not a whole bundle"),
        ([*own[:-1], statement], "is not a whole bundle"),
        ([*own, statement, ("../extra\n", "")], r"no part of the mission: '../extra\\n'"),
        ([("events.jsonl", "other"), *own, statement], "repeated"),
        ([*own, statement, statement], "repeated"),
    ]:
        with pytest.raises(AuditFailure, match="has no signature by"):
            audit_bundle(repack(path, content), None, TRUSTED)
        # The statement has to hold by itself too, as it is all that other tools read.
        with pytest.raises(AuditFailure, match=words):
            audit_bundle(repack(path, content, KEY), None, TRUSTED)
    with pytest.raises(AuditFailure):
        audit_bundle(path, None, [])


def test_another_implementation_verifies_the_envelope(memory):
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError
    from securesystemslib.signer import SSlibKey

    def verify(envelope, key=KEY):
        opened = Envelope.from_dict(json.loads(envelope))
        opened.verify([SSlibKey.from_crypto(key.public_key(), fingerprint(TRUSTED[0]))], threshold=1)
        return json.loads(opened.payload)

    folder = {"deliverables": {"site": {"file": "site/", "checks": [{"run": "test -s site/a"}]}}}
    status = memory.run(simple("mkdir -p site/e; printf 1 >site/a; printf 2 >site/b", top=folder, outputs=["site/"]))
    *content, (_, envelope) = members(export(memory, status, KEY))
    said = verify(envelope)
    assert said["_type"] == "https://in-toto.io/Statement/v1" and said["predicate"]["outcome"] == "verified"
    assert said["subject"] == [
        {"name": name, "digest": {"sha256": hashlib.sha256(data).hexdigest()}}
        for name, data in [("site/a", b"1"), ("site/b", b"2")]
    ]
    assert said["predicate"]["members"] == {name: hashlib.sha256(data).hexdigest() for name, data in content}
    changed = base64.b64encode(json.dumps(said).replace("site/a", "site/c").encode()).decode()
    for wrong in [(envelope, OTHER), (json.dumps(json.loads(envelope) | {"payload": changed}),)]:
        with pytest.raises(VerificationError):
            verify(*wrong)

    failed = memory.run(simple(top={"checks": [{"contains": "more"}]}))
    said = verify(members(export(memory, failed, KEY))[-1][1])
    assert [each["name"] for each in said["subject"]] == ["events.jsonl"]
    assert said["predicate"]["outcome"] == "objective_failed"


def test_keys_are_read_however_they_were_saved(tmp_path):
    path = tmp_path / "key"
    for save in [
        str.encode,
        lambda text: text.strip().encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"# For releases\n\n  {text}".replace("\n", " \n  ").encode("latin-1"),
    ]:
        for passphrase in (None, "sésame".encode()):
            path.write_bytes(save(private(KEY, passphrase)))
            assert read_private_key(path, lambda given=passphrase: given).public_key() == TRUSTED[0]
        path.write_bytes(save(public(ec.generate_private_key(ec.SECP256R1())) + public(KEY) + "# " + public(OTHER)))
        assert read_public_keys(path) == TRUSTED


def test_a_wrong_key_file_is_named_for_what_it_is(tmp_path):
    path, old = tmp_path / "key", rsa.generate_private_key(65537, 1024)
    for text, as_private, as_public in [
        (public(KEY), "is a public key", None),
        (private(KEY), None, "is a private key"),
        (private(KEY, b"right"), "passphrase of .* is wrong", "is a private key"),
        (private(old, b"right"), "of the type ssh-rsa", "is a private key"),
        (public(old), "is a public key", "of the type ssh-rsa"),
        (private(KEY, form=PrivateFormat.PKCS8), "not a private key in OpenSSH's format", "is a private key"),
        (private(KEY)[:200], "incomplete", None),
        (private(KEY)[:150] + private(KEY)[-60:], "incomplete", None),
        (public(KEY)[:40], None, "incomplete"),
        ("", "ssh-keygen -t ed25519", "not a public key"),
        ("x" * 2**21, "too large", "too large"),
    ]:
        path.write_text(text)
        if as_private:
            with pytest.raises(Refused, match=as_private):
                read_private_key(path, lambda: b"wrong")
        if as_public:
            with pytest.raises(Refused, match=as_public):
                read_public_keys(path)
    for missing in (tmp_path, tmp_path / "none"):
        with pytest.raises(Refused, match="can't read"):
            read_public_keys(missing)
