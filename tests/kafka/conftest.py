from contextlib import ExitStack

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.broker import NoBroker, running_broker
from tests.kafka.deployment import Deployment, comove
from tests.kafka.webhook import running_webhook


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def broker(authority, lacking):
    """Its second listener takes, over TLS, the user `comove` with the password `open-sesame`, or an OAuth token."""
    certificate = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_comove="open-sesame";'
    secure = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.decode().replace("\n", " "),
        "ssl.keystore.certificate.chain": certificate.cert_chain_pems[0].bytes().decode().replace("\n", " "),
        "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
        "listener.name.secure.oauthbearer.sasl.jaas.config": "org.apache.kafka.common.security.oauthbearer."
        'OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
        "listener.name.secure.plain.sasl.jaas.config": login,
    }
    try:
        with running_broker(secure=secure) as running:
            comove("demo")  # Compiles the kernels once, and not in many processes side by side.
            yield running
    except NoBroker as reason:
        lacking(str(reason))


@pytest.fixture
def deploy(broker, tmp_path):
    with ExitStack() as stack:
        yield lambda monitors, bootstrap=broker.bootstrap, **options: stack.enter_context(
            Deployment(tmp_path, bootstrap, monitors, **options)
        )


@pytest.fixture
def hook():
    with running_webhook() as server:
        yield server
