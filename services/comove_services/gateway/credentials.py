"""Faust speaks through aiokafka, so the librdkafka security settings are translated for it."""

import ssl
from typing import Any

from comove.base.errors import InputError

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_UNTRANSLATED = ("ssl.keystore.location", "ssl.key.pem", "ssl.certificate.pem")


def aiokafka_settings(client: dict[str, Any]) -> dict[str, Any]:
    protocol = str(client.get("security.protocol", "plaintext")).upper()
    settings: dict[str, Any] = {
        "bootstrap_servers": client["bootstrap.servers"].split(","),
        "security_protocol": protocol,
    }
    if protocol.endswith("SSL"):
        settings["ssl_context"] = _tls(client)
    if protocol.startswith("SASL"):
        mechanism = str(client.get("sasl.mechanism") or client.get("sasl.mechanisms", "GSSAPI")).upper()
        if mechanism not in _MECHANISMS:
            raise InputError(f"the gateway can use sasl.mechanism {', '.join(_MECHANISMS)}, but not {mechanism}")
        settings |= {
            "sasl_mechanism": mechanism,
            "sasl_plain_username": client.get("sasl.username"),
            "sasl_plain_password": client.get("sasl.password"),
        }
    return settings


def _tls(client: dict[str, Any]) -> ssl.SSLContext:
    if given := [name for name in _UNTRANSLATED if name in client]:
        raise InputError(f"the gateway cannot use {given[0]}: give ssl.certificate.location and ssl.key.location")
    authority = client.get("ssl.ca.location")
    context = ssl.create_default_context(
        cafile=None if authority == "probe" else authority, cadata=client.get("ssl.ca.pem")
    )
    if "ssl.certificate.location" in client:
        context.load_cert_chain(
            client["ssl.certificate.location"], client.get("ssl.key.location"), client.get("ssl.key.password")
        )
    if str(client.get("enable.ssl.certificate.verification")).lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif client.get("ssl.endpoint.identification.algorithm") == "none":
        context.check_hostname = False
    return context
