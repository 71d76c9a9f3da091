"""`setup` and environments reach a registry whose certificate only the host's own settings vouch for."""

import os
import ssl

import pytest

from tests.support.certificates import self_signed
from tests.support.missions import first_failure, simple
from tests.support.packages import publish
from tests.support.repositories import change, init_repository
from tests.support.services import HttpService
from workers import registries
from workers.environments import index_settings
from workers.network.host_settings import CERTIFICATE_VARIABLES


@pytest.fixture
def registry(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "HTTP", "ALL_"))]:
        monkeypatch.delenv(name)
    for name in CERTIFICATE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(index_settings, "PIP_FILES", ())
    monkeypatch.setattr(registries, "FILES", (tmp_path / "pip.conf",))
    certificate, key = self_signed(tmp_path / "tls")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HttpService(tls=context) as service:
        service.url, service.certificate, service.key = f"https://localhost:{service.server_port}", certificate, key
        publish(service, "1.0")
        yield service


@pytest.mark.parametrize("named_by", ["PIP_CERT", "GIT_SSL_CAINFO", "pip.conf"])
def test_setup_gets_the_file_and_nothing_beside_it(memory, registry, tmp_path, monkeypatch, named_by):
    if named_by == "pip.conf":
        (tmp_path / named_by).write_text(f"[global]\r\ncert = {registry.certificate}\r\n")
    else:
        monkeypatch.setenv(named_by, str(registry.certificate))
    file = registry.certificate if named_by == "pip.conf" else f"${named_by}"
    init_repository(memory)
    setup = f'curl -fsS --cacert "{file}" {registry.url}/simple/tiny/; test ! -e {registry.key}'
    status = memory.run(change(repository={"setup": setup}))
    assert status.outcome == "verified" and registry.requests, first_failure(status)


@pytest.mark.parametrize("variable", ["PIP_CERT", "SSL_CERT_DIR"])
def test_an_environment_is_built_from_it(memory, registry, monkeypatch, variable):
    monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url}/simple")
    monkeypatch.setenv(variable, str(registry.certificate if variable == "PIP_CERT" else registry.certificate.parent))
    status = memory.run(simple("tiny > out.txt", [{"contains": "tiny 1.0"}], {"environment": {"pip": "tiny"}}))
    assert status.outcome == "verified", first_failure(status, "environment")


def test_each_kind_of_proxy_is_passed_on(monkeypatch):
    given = dict.fromkeys(("HTTPS_PROXY", "http_proxy", "ALL_PROXY", "no_proxy"), "proxy.invalid")
    monkeypatch.setattr(os, "environ", given | {"OTHER": "kept back"})
    assert registries.host_variables() == given
