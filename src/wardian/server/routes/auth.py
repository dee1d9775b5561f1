"""/auth: signing in, one's own account, and API keys."""

from typing import Annotated, Any, Literal

from fastapi import Path, Request, Response
from pydantic import AwareDatetime, Field

from wardian.core.places import OWNER
from wardian.core.values import encode
from wardian.server.accounts import EVERYTHING, SHORTEST_PASSWORD, Identity
from wardian.server.callers import Caller
from wardian.server.http import Body, Id, Line, Refusal, iso, ok
from wardian.server.routes.sessions import erase_all
from wardian.server.routing import MAX_UNSIGNED, PERMISSIONS, Admin, Here, Who, address_of, admit, routes
from wardian.store.store import now_ms

LAST_MS = 32_503_680_000_000
"""The year 3000."""
unsigned, own, account = routes("open", "/auth"), routes("self", "/auth"), routes("account", "/auth")
Email = Annotated[str, Field(max_length=254, pattern=r"^[^@\x00-\x20\x7f]+@[^@\x00-\x20\x7f]+$")]
UserId = Annotated[Id, Path(alias="userId")]
Permission = Literal[PERMISSIONS]  # type: ignore[valid-type]


class Password(Body):
    email: Email
    password: str = Field(max_length=1024)


class Key(Body):
    api_key: str = Field(max_length=1024)


class Registration(Body):
    email: Email
    password: str = Field(min_length=SHORTEST_PASSWORD, max_length=1024)
    username: str = Field(pattern=r"^[A-Za-z0-9_.-]{2,50}$")
    display_name: Line | None = None


class Refresh(Body):
    refresh_token: str = Field(max_length=1024)


class Profile(Body):
    display_name: Line | None = None
    preferences: dict[str, Any] | None = None


class Roles(Body):
    roles: list[Line] = Field(max_length=100)


class NewKey(Body):
    name: Line = "API key"
    permissions: list[Permission] = Field(["chat:read", "chat:write"], min_length=1)
    expires_at: AwareDatetime | None = None


@unsigned.post("/login")
async def log_in(body: Password | Key, request: Request, server: Here) -> Response:
    """With a password, or with the server's own key."""
    server.limits.strangers.take(address_of(request))
    if isinstance(body, Password):
        return ok(await server.accounts.sign_in(await server.accounts.check_password(body.email, body.password)))
    await server.accounts.of_key(body.api_key)
    if body.api_key != server.accounts.owner_key:
        raise Refusal(403, "Tokens would outlive that key. Send it as X-API-Key instead.")
    return ok(await server.accounts.sign_in(OWNER))


@unsigned.post("/register", status_code=201)
async def register(body: Registration, request: Request, server: Here) -> Response:
    """Needs --multi-user, and either --open-registration or the owner's key."""
    signed = "x-api-key" in request.headers or "authorization" in request.headers
    if not server.settings["multi_user"] or not (signed or server.settings["open_registration"]):
        raise Refusal(403, "Registration is closed. With --multi-user, the owner can register you.")
    if server.settings["open_registration"]:
        server.limits.strangers.take(address_of(request))
    else:
        await admit(request, "admin")
    user = await server.accounts.register(body.email, body.username, body.display_name or body.username, body.password)
    return ok(await server.accounts.sign_in(user), 201)


@unsigned.post("/refresh")
async def refresh(body: Refresh, request: Request, server: Here) -> Response:
    server.limits.strangers.take(f"refresh {address_of(request)}")
    return ok(await server.accounts.refresh(body.refresh_token))


@own.post("/logout")
async def log_out(caller: Who) -> Response:
    """Ends both tokens of this sign-in."""
    await caller.server.accounts.sign_out(caller.identity.login)
    return ok()


@own.get("/me")
async def me(caller: Who) -> Response:
    return ok(await caller.server.accounts.profile(caller.user) | {"permissions": sorted(caller.identity.permissions)})


@account.put("/me")
async def update_me(body: Profile, caller: Who) -> Response:
    preferences = None if body.preferences is None else encode(body.preferences)
    if len(preferences or b"") > MAX_UNSIGNED:
        raise Refusal(413, f"Preferences may take {MAX_UNSIGNED:,} bytes.")
    await caller.server.accounts.update(caller.user, body.display_name, preferences)
    return await me(caller)


@account.post("/api-key", status_code=201)
async def add_key(body: NewKey, caller: Who) -> Response:
    """The key is shown this once. It can do no more, and last no longer, than the one that asks for it."""
    wanted, held = set[str](body.permissions), caller.identity
    if not (held.permissions >= EVERYTHING or wanted <= held.permissions):
        raise Refusal(403, f"The key that you sent lacks {', '.join(sorted(wanted - held.permissions))}.")
    expires = round(body.expires_at.timestamp() * 1000) if body.expires_at else None
    if expires is not None and not now_ms() < expires < LAST_MS:
        raise Refusal(400, "expiresAt must lie between now and the year 3000.")
    expires = min(filter(None, (expires, held.expires)), default=None)
    key_id, key = await caller.server.accounts.add_key(caller.user, body.name, wanted, expires)
    shown = {"keyId": key_id, "apiKey": key, "name": body.name, "permissions": sorted(wanted)}
    return ok(shown | {"expiresAt": iso(expires)}, 201)


@account.get("/api-keys")
async def list_keys(caller: Who) -> Response:
    return ok(await caller.server.accounts.keys(caller.user))


@account.delete("/api-key/{keyId}")
async def delete_key(key: Annotated[Id, Path(alias="keyId")], caller: Who) -> Response:
    await caller.server.accounts.delete_key(caller.user, key)
    return ok()


@account.get("/users")
async def list_users(caller: Admin) -> Response:
    return ok(await caller.server.accounts.users())


@account.put("/users/{userId}/roles")
async def give_roles(user: UserId, body: Roles, caller: Admin) -> Response:
    """In place of those that they had. A role's holder decides other users' reviews with that `approverRole`."""
    await caller.server.accounts.give_roles(user, set(body.roles))
    return ok(await caller.server.accounts.profile(user))


@account.delete("/users/{userId}")
async def delete_user(user: UserId, caller: Admin) -> Response:
    """Shuts them out, cancels their runs, and erases their sessions, files, artifacts, memories and skills."""
    if user == OWNER:
        raise Refusal(409, "The owner cannot be deleted.")
    await caller.server.accounts.shut_out(user)
    await erase_all(Caller(caller.server, Identity(user)))
    await caller.server.accounts.delete_user(user)
    return ok()
