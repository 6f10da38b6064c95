"""Faust speaks through aiokafka, so librdkafka's connection settings are translated for it."""

import base64
import os
import ssl
import time
from tempfile import NamedTemporaryFile
from typing import Any

import aiohttp
import faust
import msgspec
from aiokafka.abc import AbstractTokenProvider
from faust.auth import OAuthCredentials

from comove.base.errors import InputError

Client = dict[str, Any]

_TOKEN_SECONDS = 3600


def faust_connection(client: Client) -> dict[str, Any]:
    """The `broker` and `broker_credentials` of a Faust app."""
    brokers = [f"kafka://{each.strip().rpartition('://')[2]}" for each in client["bootstrap.servers"].split(",")]
    protocol = str(client.get("security.protocol", "plaintext")).upper()
    tls = _tls(client) if protocol.endswith("SSL") else None
    credentials = _sasl(client, tls) if protocol.startswith("SASL") else tls and faust.SSLCredentials(tls)
    return {"broker": brokers, "broker_credentials": credentials}


def _sasl(client: Client, tls: ssl.SSLContext | None) -> Any:
    mechanism = str(client.get("sasl.mechanism") or client.get("sasl.mechanisms", "GSSAPI")).upper()
    if mechanism == "OAUTHBEARER":
        return OAuthCredentials(oauth_cb=_Tokens(client), ssl_context=tls)
    if mechanism == "GSSAPI":
        service = client.get("sasl.kerberos.service.name", "kafka")
        return faust.GSSAPICredentials(kerberos_service_name=service, ssl_context=tls)
    username, password = client.get("sasl.username"), client.get("sasl.password")
    return faust.SASLCredentials(username=username, password=password, ssl_context=tls, mechanism=mechanism)


def _tls(client: Client) -> ssl.SSLContext:
    if "ssl.keystore.location" in client:
        raise InputError("the notifier cannot use a keystore: give ssl.certificate.location and ssl.key.location")
    # Not the default context, which from Python 3.13 refuses authorities that librdkafka takes.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    place, text = client.get("ssl.ca.location", "probe"), client.get("ssl.ca.pem")
    if place != "probe":
        context.load_verify_locations(*((None, place) if os.path.isdir(place) else (place, None)))
    if text:
        context.load_verify_locations(cadata=text)
    elif place == "probe":
        context.load_default_certs()
    if "ssl.certificate.location" in client or "ssl.certificate.pem" in client:
        with NamedTemporaryFile("w", buffering=1) as file:
            print(client.get("ssl.certificate.pem", ""), client.get("ssl.key.pem", ""), sep="\n", file=file)
            certificate, key = (client.get(f"ssl.{part}.location", file.name) for part in ("certificate", "key"))
            context.load_cert_chain(certificate, key, client.get("ssl.key.password"))
    verifies = str(client.get("enable.ssl.certificate.verification")).lower() not in ("false", "0")
    context.check_hostname = verifies and client.get("ssl.endpoint.identification.algorithm") != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    return context


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """From an OIDC endpoint, by the client's credentials, or else unsigned, as for a broker under test."""

    def __init__(self, client: Client) -> None:
        self._setting = {name.removeprefix("sasl.oauthbearer."): value for name, value in client.items()}

    async def token(self) -> str:
        setting = self._setting
        if str(setting.get("method")).lower() != "oidc":
            principal = dict(each.partition("=")[::2] for each in setting.get("config", "").split()).get("principal")
            claims = {"sub": principal, "iat": int(time.time()), "exp": int(time.time()) + _TOKEN_SECONDS}
            parts = (base64.urlsafe_b64encode(msgspec.json.encode(each)) for each in ({"alg": "none"}, claims))
            return "".join(f"{part.decode().rstrip('=')}." for part in parts)
        login = base64.b64encode(f"{setting['client.id']}:{setting['client.secret']}".encode()).decode()
        form = {"grant_type": "client_credentials"} | {key: setting[key] for key in ("scope",) if key in setting}
        url, headers = setting["token.endpoint.url"], {"Authorization": f"Basic {login}"}
        async with aiohttp.request("POST", url, data=form, headers=headers, raise_for_status=True) as response:
            return str((await response.json())["access_token"])

    def extensions(self) -> dict[str, str]:
        return dict(each.partition("=")[::2] for each in self._setting.get("extensions", "").split(",") if each)
