"""A real Kubernetes API server with its etcd, on loopback. With no node, it judges manifests and runs nothing."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

import trustme

from tests.broker import free_port
from tests.deploy.programs import program, run
from tests.kafka.deployment import wait_for


@contextmanager
def running_api_server(folder):
    """Yields a function that calls kubectl, with objects as its input."""
    authority, token, port = trustme.CA(), secrets.token_hex(), free_port()
    identity, trusted, tokens, log = (folder / name for name in ("server.pem", "ca.pem", "tokens.csv", "log"))
    authority.cert_pem.write_to_path(trusted)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(identity)
    tokens.write_text(f"{token},tester,tester,system:masters\n")
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    settings = {
        program("etcd"): {
            "data-dir": folder / "etcd",
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": peer,
        },
        program("kube-apiserver"): {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "tls-cert-file": identity,
            "tls-private-key-file": identity,
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-account-issuer": "comove",
            "service-account-key-file": identity,
            "service-account-signing-key-file": identity,
            "service-cluster-ip-range": "10.0.0.0/24",
            # It takes a controller to give a namespace its default account.
            "disable-admission-plugins": "ServiceAccount",
        },
    }
    connection = [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={trusted}", f"--token={token}"]

    def kubectl(*arguments, objects=(), check=True):
        stream = "\n".join(map(json.dumps, objects))
        return run("kubectl", *connection, f"--cache-dir={folder / 'cache'}", *arguments, stdin=stream, check=check)

    with ExitStack() as stack, log.open("w") as output:
        for path, flags in settings.items():
            command = [path, *(f"--{flag}={value}" for flag, value in flags.items())]
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output)).kill)
        wait_for(
            lambda: kubectl("get", "--raw", "/readyz", check=False).returncode == 0, 90, lambda: log.read_text()[-3000:]
        )
        yield kubectl
