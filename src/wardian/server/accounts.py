"""Users, passwords, tokens and API keys. The store holds hashes, never a secret."""

import asyncio
import hmac
import logging
import os
import secrets
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import jwt
import msgspec
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from filelock import FileLock
from msgspec import Struct

from wardian.core.failures import UsageError
from wardian.core.places import OWNER
from wardian.runtime.runs import new_id
from wardian.runtime.settings import Settings
from wardian.server.http import Refusal, iso
from wardian.store.store import Store, now_ms
from wardian.store.upkeep import DAY_MS

EVERYTHING = frozenset({"*"})
LIFETIMES_MS = {"access": DAY_MS, "refresh": 7 * DAY_MS}
MAX_KEYS = 100
SHORTEST_PASSWORD = 8
PUBLISHED = "change-me-local-access-secret", "hypha_owner_2026"
"""The secret and the password in hypha's example .env, which its users copy."""
_hasher = PasswordHasher()


class Identity(Struct, frozen=True):
    """`login` is the sign-in that a token came from. `expires` is when a key does."""

    user: str
    permissions: frozenset[str] = EVERYTHING
    login: str | None = None
    expires: int | None = None


def _digest(key: str) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return sha256(key.encode(errors="replace")).hexdigest()


def _variable(*names: str) -> tuple[str, str]:
    """The first that is set, and its value."""
    for name in names:
        if (value := os.environ.get(name, "").strip()) in PUBLISHED:
            logging.getLogger("wardian").warning("%s is ignored: it holds the value that hypha publishes.", name)
        elif value:
            return name, value
    return "", ""


def _secret(file: Path, shortest: int, *variables: str) -> str:
    """The operator's, or else one that is made once and kept in `file`."""
    source, value = _variable(*variables)
    if not value:
        with FileLock(file.with_name("keys.lock")):  # Two servers may start together.
            if not file.exists():
                file.touch(0o600)
                file.write_text(secrets.token_urlsafe(32))
            source, value = str(file), file.read_text().strip()
    if len(value) < shortest or not (value.isascii() and value.isprintable()):
        raise UsageError(f"{source} must hold {shortest} or more ASCII characters. Remove it to have one made.")
    return value


class Accounts:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._db, self._multi_user = store.db, settings["multi_user"]
        self.owner_key = _secret(settings.home / "server.key", 16, "WARDIAN_API_KEY")
        self._owner_digest = _digest(self.owner_key)
        self._signing_key = _secret(settings.home / "jwt.key", 32, "WARDIAN_JWT_SECRET", "JWT_SECRET")
        self._hashing = asyncio.Semaphore(2)  # Each takes 64 MB.

    async def prepare_owner(self) -> None:
        """The owner has a password only while the variables give one."""
        email, name, password = (
            _variable(f"WARDIAN_OWNER_{part}", f"HYPHA_OWNER_{part}")[1] for part in ("EMAIL", "USERNAME", "PASSWORD")
        )
        if password and not (email and len(password) >= SHORTEST_PASSWORD):
            raise UsageError(f"WARDIAN_OWNER_PASSWORD needs {SHORTEST_PASSWORD} characters, and WARDIAN_OWNER_EMAIL.")
        names = email.lower() or None, name.lower() or OWNER
        if await self._db.rows("SELECT 1 FROM users WHERE (email = ? OR username = ?) AND id != ?", *names, OWNER):
            raise UsageError("Another user has the owner's email address or user name. Choose another.")
        for (old,) in await self._db.rows("SELECT password FROM users WHERE id = ? AND password IS NOT NULL", OWNER):
            if not await self._matches(old, password):  # Whoever knew the old one could refresh for ever.
                await self._write("DELETE FROM logins WHERE user_id = ?", OWNER)
        sql = """
            INSERT INTO users VALUES (?, ?, ?, 'Owner', ?, ?, ?, '[]') ON CONFLICT (id)
            DO UPDATE SET email = excluded.email, username = excluded.username, password = excluded.password
        """
        await self._write(sql, OWNER, *names, await self._hash(password) if password else None, b"{}", now_ms())

    async def _write(self, sql: str, *values: object) -> list[Any]:
        async with self._db.transaction(sync=True):
            return await self._db.rows(sql, *values)

    async def _hash(self, password: str) -> str:
        async with self._hashing:
            return await asyncio.to_thread(_hasher.hash, password)

    async def _matches(self, hashed: str, password: str) -> bool:
        with suppress(VerificationError):
            async with self._hashing:
                return await asyncio.to_thread(_hasher.verify, hashed, password)
        return False

    async def register(self, email: str, username: str, display_name: str, password: str) -> str:
        user, hashed = new_id("usr"), await self._hash(password)
        sql = "INSERT INTO users VALUES (?, ?, ?, ?, ?, ?, ?, '[]') ON CONFLICT DO NOTHING RETURNING id"
        if not await self._write(sql, user, email.lower(), username.lower(), display_name, hashed, b"{}", now_ms()):
            raise Refusal(409, "That email address or user name is taken.")
        return user

    async def check_password(self, email: str, password: str) -> str:
        found = await self._db.rows("SELECT id, password FROM users WHERE email = ?", email.lower())
        user, hashed = found[0] if found else (None, None)
        if not (hashed and self._admits(user)):
            await self._hash(password)  # So that the time taken does not tell who has an account.
        elif await self._matches(hashed, password):
            return str(user)
        raise Refusal(401, "The email address or the password is wrong.", "AUTH_INVALID_CREDENTIALS")

    def _admits(self, user: str | None) -> bool:
        return bool(self._multi_user) or user == OWNER

    async def profile(self, user: str) -> dict[str, Any]:
        sql = "SELECT email, username, display_name, preferences, created, roles FROM users WHERE id = ?"
        ((email, username, shown, preferences, created, roles),) = await self._db.rows(sql, user)
        return {
            "id": user, "email": email, "username": username, "displayName": shown, "isAdmin": user == OWNER,
            "preferences": msgspec.json.decode(preferences), "createdAt": iso(created),
            "roles": msgspec.json.decode(roles),
        }  # fmt: skip

    async def update(self, user: str, display_name: str | None, preferences: bytes | None) -> None:
        sql = "UPDATE users SET display_name = coalesce(?, display_name), preferences = coalesce(?, preferences)"
        await self._write(f"{sql} WHERE id = ?", display_name, preferences, user)

    async def give_roles(self, user: str, roles: set[str]) -> None:
        sql = "UPDATE users SET roles = ? WHERE id = ? RETURNING id"
        if not await self._write(sql, msgspec.json.encode(sorted(roles)).decode(), user):
            raise Refusal(404, f"There is no user {user!r}.")

    async def sign_in(self, user: str) -> dict[str, Any]:
        login, refresh, now = new_id("log"), secrets.token_hex(8), now_ms()
        await self._write("DELETE FROM logins WHERE expires < ?", now)
        await self._write("INSERT INTO logins VALUES (?, ?, ?, ?)", login, user, refresh, now + LIFETIMES_MS["refresh"])
        return await self._tokens(user, login, refresh)

    async def refresh(self, token: str) -> dict[str, Any]:
        """A refresh token works once. One that comes again may have been stolen, so it ends the sign-in."""
        claims, refresh = self._claims(token, "refresh"), secrets.token_hex(8)
        sql = "UPDATE logins SET refresh = ?, expires = ? WHERE id = ? AND refresh = ? RETURNING id"
        if not await self._write(sql, refresh, now_ms() + LIFETIMES_MS["refresh"], claims["sid"], claims["jti"]):
            await self.sign_out(claims["sid"])
            raise Refusal(401, "That refresh token has been used or revoked. Sign in again.", "AUTH_TOKEN_INVALID")
        return await self._tokens(claims["sub"], claims["sid"], refresh)

    async def sign_out(self, login: str | None) -> None:
        await self._write("DELETE FROM logins WHERE id = ?", login)

    def _key_for(self, user: str) -> jwt.Key:
        """The owner's tokens can be had for the owner's key, so changing that key must end them."""
        return jwt.Key.from_secret(self._signing_key + self._owner_digest * (user == OWNER), "HS256")

    async def _tokens(self, user: str, login: str, refresh: str) -> dict[str, Any]:
        tokens = {
            f"{use}Token": jwt.encode(
                {"sub": user, "sid": login, "jti": refresh, "aud": use, "exp": (now_ms() + lifetime) // 1000},
                self._key_for(user),
                "HS256",
            )
            for use, lifetime in LIFETIMES_MS.items()
        }
        return {"user": await self.profile(user), **tokens}

    def _claims(self, token: str, use: Literal["access", "refresh"]) -> dict[str, Any]:
        try:
            user = jwt.decode(token, options={"verify_signature": False}).get("sub", "")
            claims = jwt.decode(token, self._key_for(user), ["HS256"], {"require": ["exp", "sid", "jti"]}, audience=use)
            if self._admits(user):
                return claims
        except jwt.ExpiredSignatureError:
            raise Refusal(401, "The token has expired. Refresh it, or sign in again.", "AUTH_TOKEN_EXPIRED") from None
        except jwt.InvalidTokenError:
            pass
        raise Refusal(401, "The token is not valid. Sign in again.", "AUTH_TOKEN_INVALID")

    async def of_bearer(self, token: str) -> Identity:
        if token.count(".") != 2 or hmac.compare_digest(_digest(token), self._owner_digest):
            return await self.of_key(token, "AUTH_TOKEN_INVALID")
        claims = self._claims(token, "access")
        if not await self._db.rows("SELECT 1 FROM logins WHERE id = ? AND user_id = ?", claims["sid"], claims["sub"]):
            raise Refusal(401, "That sign-in has ended. Sign in again.", "AUTH_TOKEN_INVALID")
        return Identity(claims["sub"], login=claims["sid"])

    async def of_key(self, key: str, code: str = "AUTH_API_KEY_INVALID") -> Identity:
        if hmac.compare_digest(digest := _digest(key), self._owner_digest):
            return Identity(OWNER)
        sql = "SELECT user_id, permissions, expires FROM api_keys WHERE hash = ? AND (expires IS NULL OR expires > ?)"
        for user, permissions, expires in await self._db.rows(sql, digest, now_ms()):
            if self._admits(user):
                return Identity(user, frozenset(permissions.split()), expires=expires)
        raise Refusal(401, "The API key is wrong, revoked or expired.", code)

    async def add_key(self, user: str, name: str, permissions: set[str], expires: int | None) -> tuple[str, str]:
        if len(await self.keys(user)) >= MAX_KEYS:
            raise Refusal(409, f"You have {MAX_KEYS} keys. Delete one first.")
        key_id, key = new_id("key"), f"wk_{secrets.token_urlsafe(32)}"
        row = key_id, user, _digest(key), name, " ".join(sorted(permissions)), now_ms(), expires
        await self._write("INSERT INTO api_keys VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        return key_id, key

    async def keys(self, user: str) -> list[dict[str, Any]]:
        sql = "SELECT id, name, permissions, created, expires FROM api_keys WHERE user_id = ? ORDER BY created"
        return [
            {"keyId": key, "name": name, "permissions": granted.split(), "createdAt": iso(at), "expiresAt": iso(end)}
            for key, name, granted, at, end in await self._db.rows(sql, user)
        ]

    async def delete_key(self, user: str, key_id: str) -> None:
        if not await self._write("DELETE FROM api_keys WHERE id = ? AND user_id = ? RETURNING id", key_id, user):
            raise Refusal(404, f"You have no key {key_id!r}.")

    async def users(self) -> list[dict[str, Any]]:
        return [await self.profile(user) for (user,) in await self._db.rows("SELECT id FROM users ORDER BY created")]

    async def shut_out(self, user: str) -> None:
        async with self._db.transaction(sync=True):
            if not await self._db.rows("UPDATE users SET password = NULL WHERE id = ? RETURNING id", user):
                raise Refusal(404, f"There is no user {user!r}.")
            for table in "logins", "api_keys", "replies":
                await self._db.rows(f"DELETE FROM {table} WHERE user_id = ?", user)

    async def delete_user(self, user: str) -> None:
        await self.shut_out(user)  # Again, since a sign-in may have been under way.
        for table in await self._db.tables():
            if table.startswith("usage_") or table in ("counted", "chosen_models"):
                await self._write(f"DELETE FROM {table} WHERE user_id = ?", user)
        await self._write("DELETE FROM users WHERE id = ?", user)
