"""OAuth, on the SDK's flows. A run only uses and renews tokens; only a login asks anything of the user."""

from asyncio import sleep, timeout
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
import msgspec
from mcp.client import oauth

from wardian.core.failures import Failure
from wardian.plugins.mcp.config import Auth, Server

ENTRA = "https://login.microsoftonline.com/"
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_EXPIRED = "the code has expired. Log in again for a new one"


async def auth_for(server: Server, home: Path, user: str) -> oauth.UserAuth:
    auth = server.entry.auth or Auth()
    issuer = auth.issuer or (auth.tenant_id and f"{ENTRA}{auth.tenant_id}/v2.0")
    if auth.client_id and not issuer:  # This only learns its name. It is checked when it is used.
        lax = oauth.ServerSettings(skip_issuer_metadata_validation=True)
        found = await oauth.OAuthSteps().discover(oauth.StepContext(server_url=server.url, settings=lax))
        issuer = found.authorization_server.issuer
    scopes = auth.scopes.replace(",", " ").split() if isinstance(auth.scopes, str) else auth.scopes
    alone = auth.method == "client-credentials"
    client = oauth.RegisteredClient(issuer=issuer, client_id=auth.client_id, client_secret=server.client_secret)
    settings = oauth.ServerSettings(
        client=client if auth.client_id else None,
        issuer=issuer or None,
        grant=oauth.client_credentials if alone else None,
        scopes=(scopes or []) if alone else scopes,
        redirect_uri=auth.redirect_uri and _with_port(auth.redirect_uri),
        allow_fixed_redirect_uri=bool(auth.redirect_uri),
    )
    store = oauth.InMemoryOAuthStore() if alone else oauth.FileOAuthStore(home / "mcp-tokens", encryption_key=None)
    settings = _for_entra(settings) if issuer.startswith(ENTRA) else settings
    app = oauth.OAuthApp("Wardian", store=store, server_settings={server.url: settings})
    return app.auth(server.url, user_id=user, account=server.name)


def _with_port(address: str) -> str:
    """Port 0 is any that is free."""
    parts = urlsplit(address)
    return address if parts.port is not None else parts._replace(netloc=f"{parts.netloc}:0").geturl()


def _for_entra(settings: oauth.ServerSettings) -> oauth.ServerSettings:
    """Microsoft's server refuses `resource`, does not list its PKCE, calls its issuer by a tenant's id whatever name
    was asked for, and gives a refresh token only for `offline_access`.
    """
    scopes = settings.scopes
    return replace(
        settings,
        authorization_params={"resource": None},
        token_params={"resource": None},
        assume_pkce_support=True,
        skip_issuer_metadata_validation=True,
        scopes=[*scopes, "offline_access"] if scopes and not settings.grant else scopes,
        redirect_uri=settings.redirect_uri or "http://localhost:0",
        allow_fixed_redirect_uri=True,
    )


async def log_in(auth: oauth.UserAuth, flow: str, tell: Callable[[str], None]) -> None:
    await (_by_device_code(auth, tell) if flow == "device-code" else oauth.authorize_in_browser(auth))


class _Code(msgspec.Struct):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: float
    interval: float = 5


async def _by_device_code(auth: oauth.UserAuth, tell: Callable[[str], None]) -> None:
    """RFC 8628. The SDK lacks this flow, but has its other steps, and renews the tokens that it is given."""
    found, steps = await auth.discover(), oauth.OAuthSteps()
    about = found.authorization_server
    endpoint = str(about.model_dump().get("device_authorization_endpoint"))
    # The SDK has vetted these two hosts, and this request may carry the client's secret.
    if urlsplit(endpoint)[:2] not in (urlsplit(about.token_endpoint)[:2], urlsplit(about.issuer)[:2]):
        raise Failure(f"{about.issuer} offers no device-code flow of its own. Use --flow browser")
    settings = replace(
        await auth.get_settings(),
        redirect_uri="http://127.0.0.1/{issuer_hash}",  # The SDK wants one, though none is registered.
        registration_params={
            "grant_types": [_DEVICE_GRANT, "refresh_token"],
            "response_types": [],
            "redirect_uris": None,
        },
    )
    ctx = oauth.StepContext(server_url=auth.server_url, settings=settings, client_name="Wardian")
    scopes = await steps.select_scopes(ctx, found)
    client = await steps.get_client(ctx, found, scopes)
    form = {"scope": " ".join(scopes), "resource": found.resource, **settings.token_params}
    code = await _ask_for_code(endpoint, about, client, form)
    tell(f"On any device, open {code.verification_uri} and enter the code {code.user_code}")

    params = {"grant_type": _DEVICE_GRANT, "device_code": code.device_code, "scope": None}
    interval, tokens = max(code.interval, 1), None
    try:
        async with timeout(code.expires_in):
            while not tokens:
                await sleep(interval)
                try:
                    tokens = await steps.request_tokens(ctx, found, client, scopes, **params)
                except oauth.OAuthError as error:
                    interval = _next_interval(error, interval)
    except TimeoutError:
        raise Failure(_EXPIRED) from None
    await auth.set_tokens(tokens)


async def _ask_for_code(
    endpoint: str, about: oauth.AuthorizationServerMetadata, client: oauth.RegisteredClient, form: dict[str, Any]
) -> _Code:
    form, basic = form | {"client_id": client.client_id}, None
    methods = client.token_endpoint_auth_method or about.token_endpoint_auth_methods_supported
    if "client_secret_post" in methods:
        form["client_secret"] = client.client_secret
    elif client.client_secret:
        basic = quote(client.client_id, safe=""), quote(client.client_secret, safe="")
    try:
        async with httpx2.AsyncClient(auth=basic, headers={"accept": "application/json"}, timeout=30) as http:
            reply = await http.post(endpoint, data={key: value for key, value in form.items() if value})
        return msgspec.json.decode(reply.content, type=_Code, strict=False)
    except httpx2.HTTPError as error:
        raise Failure(f"{endpoint} cannot be reached ({type(error).__name__})") from None
    except msgspec.DecodeError:
        raise Failure(f"{endpoint} gave no code. It said, with HTTP {reply.status_code}: {reply.text[:500]}") from None


def _next_interval(error: oauth.OAuthError, interval: float) -> float:
    match error.error_code:
        case "authorization_pending":
            return interval
        case "slow_down":
            return interval + 5
        case "access_denied" | "authorization_declined":
            raise Failure("the request was declined")
        case "expired_token":
            raise Failure(_EXPIRED)
    if isinstance(error, oauth.OAuthUnavailableError):
        return interval * 2
    raise error
