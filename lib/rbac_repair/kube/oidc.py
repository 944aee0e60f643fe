"""The kubeconfig's `oidc` auth provider, as client-go has it.

An issuer may accept each refresh token only once, so one is spent only when its successor can be saved.
"""

from __future__ import annotations

import base64
import json
import ssl
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus, urlencode

import urllib3

from rbac_repair.files.pure.kubeconfig import config_of_provider
from rbac_repair.kube.replies import refused
from rbac_repair.kube.saved_tokens import NotSavedError, SavedTokens, saved_tokens
from rbac_repair.model.command import Text, joined, kubectl
from rbac_repair.model.endpoint import Endpoint
from rbac_repair.model.errors import RefusedError
from rbac_repair.model.objects import Obj

PoolFor = Callable[[str, ssl.SSLContext], urllib3.PoolManager]
"""Connections for a URL, through the proxy that applies to it."""

_EARLY_SECONDS = 10
_SECONDS = 20.0
_MOST_BYTES = 1 << 20
_SIGN_IN = "Sign in to the issuer again, and put the new tokens in the kubeconfig."


class OidcProvider:
    def __init__(self, endpoint: Endpoint, pool_for: PoolFor) -> None:
        self._endpoint, self._pool_for = endpoint, pool_for
        self._config = config_of_provider(endpoint.user)

    def id_token(self, seconds: float) -> str:
        if not _is_valid(self._config.get("id-token", "")):
            self._refresh(seconds)
        return self._config["id-token"]

    def _refresh(self, seconds: float) -> None:
        for key in ("idp-issuer-url", "client-id", "refresh-token"):
            if key not in self._config:
                raise _not_refreshed(f"the kubeconfig has no {key}", _SIGN_IN)
        url, path = self._token_endpoint(seconds), self._endpoint.user_file
        try:
            with saved_tokens(path, self._endpoint.user_name) as saved:
                if any(saved.config.get(key) != self._config[key] for key in ("idp-issuer-url", "client-id")):
                    raise NotSavedError("its user has changed since it was read")
                # Another process may have refreshed the tokens since the file was read.
                if not _is_valid(saved.config.get("id-token", "")):
                    self._exchange(url, saved)
                self._config = saved.config
        except NotSavedError as error:
            cause = f"new tokens cannot be saved in {path}, because {error}"
            raise _not_refreshed(cause, kubectl("Correct that, or have kubectl refresh it: {}", "version")) from None

    def _token_endpoint(self, seconds: float) -> str:
        url = f"{self._config['idp-issuer-url'].removesuffix('/')}/.well-known/openid-configuration"
        redirects = urllib3.Retry(total=5, connect=0, read=0, other=0, respect_retry_after_header=False)
        status, reply = self._call("GET", url, timeout=max(min(seconds, _SECONDS), 0.001), retries=redirects)
        if status != 200 or not isinstance(reply.get("token_endpoint"), str):
            raise _not_refreshed(f"the issuer names no token endpoint (HTTP {status})", "Check idp-issuer-url.")
        return str(reply["token_endpoint"])

    def _exchange(self, url: str, saved: SavedTokens) -> None:
        client, secret = saved.config["client-id"], saved.config.get("client-secret", "")
        grant = {"grant_type": "refresh_token", "refresh_token": saved.config.get("refresh-token", "")}
        basic = urllib3.make_headers(basic_auth=f"{quote_plus(client)}:{quote_plus(secret)}")
        in_form = {"client_id": client, **({"client_secret": secret} if secret else {})}
        with saved.reserved():
            # Issuers differ in where they take the client's credentials. client-go tries both places, in this order.
            for headers, form in ((basic, grant), ({}, grant | in_form)):
                headers = {**headers, "Content-Type": "application/x-www-form-urlencoded"}
                # The connection's own time limit does not apply: giving up now could lose the new refresh token.
                status, reply = self._call("POST", url, headers=headers, body=urlencode(form), timeout=_SECONDS)
                if not 400 <= status < 500:
                    break
            if status != 200:
                raise _not_refreshed(f"the issuer does not accept the refresh token (HTTP {status})", _SIGN_IN)
            issued = {key: reply.get(key.replace("-", "_")) for key in ("id-token", "refresh-token")}
            tokens = {key: token for key, token in issued.items() if token and isinstance(token, str)}
            saved.save(tokens)
        if "id-token" not in tokens:
            raise _not_refreshed("the issuer's answer has no id_token", "Sign in again with the scope openid.")

    def _call(self, method: str, url: str, **options: Any) -> tuple[int, Obj]:
        """Neither the issuer's words nor urllib3's are passed on, since they may repeat a token."""
        try:
            with self._pool_for(url, self._tls_context()) as pool:
                response = pool.request(method, url, preload_content=False, **options)
                return response.status, _json_object(response.read(_MOST_BYTES))
        except (urllib3.exceptions.HTTPError, OSError):
            cause = "the issuer cannot be reached, or its certificate is not trusted"
            raise _not_refreshed(cause, "Check idp-issuer-url and idp-certificate-authority.") from None

    def _tls_context(self) -> ssl.SSLContext:
        data, path = (self._config.get(f"idp-certificate-authority{suffix}") for suffix in ("-data", ""))
        try:
            pem = base64.b64decode(data).decode("ascii", "ignore") if data else None
            context = ssl.create_default_context(cafile=None if pem else path, cadata=pem)
        except (OSError, ValueError):
            cause = "the issuer's certificate authority cannot be read as PEM data"
            raise _not_refreshed(cause, "Check idp-certificate-authority.") from None
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


def _is_valid(token: str) -> bool:
    """Whether it has not expired. Its signature is for the API server to check."""
    try:
        _, claims, _ = token.split(".")
        return float(_json_object(base64.urlsafe_b64decode(f"{claims}=="))["exp"]) > time.time() + _EARLY_SECONDS
    except (KeyError, TypeError, ValueError):
        return False


def _json_object(content: bytes) -> Obj:
    try:
        value = json.loads(content)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _not_refreshed(cause: str, fix: Text) -> RefusedError:
    return refused(joined(f"The kubeconfig's id-token has expired and was not refreshed: {cause}.", fix))
