"""Where a provider's requests go and with which credentials, and how to speak of that without giving them away."""

import base64
import hmac
import re
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import truststore
from yarl import URL

from wardian.core.failures import Failure, UsageError
from wardian.core.places import OWNER
from wardian.core.values import well_formed
from wardian.models.catalog import Provider, address, enabled
from wardian.models.errors import classify, read_error, retry_after

MAX_QUOTE = 400


@dataclass(frozen=True, repr=False)
class Endpoint:
    """`key_variable` and `url_variable` are what remedies tell a person to check.

    `listing` is the path of the list of models. `patience`, in seconds, replaces a prompt's limit on silence.
    """

    base: URL
    key: str
    key_variable: str
    url_variable: str
    proxy: URL | None = None
    listing: str = "models"
    patience: float | None = None
    patience_variable: str = ""
    larger_window: str = ""
    cache_field: str = ""
    cache_secret: str = ""

    def __str__(self) -> str:
        return public(self.base) + (f" (through the proxy {public(self.proxy)})" if self.proxy else "")

    def url(self, path: str) -> URL:
        return self.base.with_user(None).with_path(f"{self.base.path.rstrip('/')}/{path}", keep_query=True)

    def login(self) -> dict[str, str]:
        """The header for a user and password in the URL, as a gateway may ask for."""
        return {"Authorization": f"Basic {_basic(self.base)}"} if self.base.user or self.base.password else {}

    def for_user(self, user: str) -> dict[str, str]:
        """The field that keeps this user's cached prefixes apart. It is derived, so there is nothing to remember."""
        return {self.cache_field: self._cache_key(user)} if self.cache_field and user else {}

    def mark(self, user: str) -> str:
        """Where no field binds the server, this begins the system prompt: prefixes that differ there share no more.

        One user can go unmarked, and is the only one unless there are accounts.
        """
        if self.cache_field == "cache_salt" or user in ("", OWNER):
            return ""
        return f"[Cache {self._cache_key(user)[:16]}]\n"

    def _cache_key(self, user: str) -> str:
        return hmac.new(self.cache_secret.encode(), user.encode(), "sha256").hexdigest()

    def quote(self, text: str, limit: int) -> str:
        """Make a server's text fit for the log: no secrets, no control characters, one bounded line."""
        secrets = [self.key, *self.base.query.values()]
        for url in (self.base, self.proxy):
            if url and (url.user or url.password):
                secrets += [url.password or url.user or "", url.raw_password or "", _basic(url)]
        return without(secrets, text, limit)

    def refusal(self, model: str, body: str, status: int | None = None, headers: Mapping[str, str] = {}) -> Failure:
        """An error inside a stream has no status."""
        words, implied_status = read_error(body)
        category, remedy = classify(status or implied_status, body, headers)
        words = self.quote(words, MAX_QUOTE).rstrip(".") or "no reason was given"
        what = f"answered {status}" if status else "reported an error"
        window = self.larger_window or "use a model with a larger context window"
        remedy = remedy.format(key=self.key_variable, url=self.url_variable, window=window)
        return Failure(f"{model} {what}: {words}. {remedy}", category, retry_after=retry_after(headers))

    def broke_off(self) -> Failure:
        return Failure(f"The reply from {self} broke off before its end. Try again.", "transient_dependency")

    def foreign(self, body: str) -> Failure:
        message = f"{self} did not send a model's reply: {self.quote(read_error(body)[0], 200)}."
        return Failure(f"{message} Check {self.url_variable}.", "permanent_dependency")


def without(secrets: list[str], text: str, limit: int) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A placeholder such as "x" is hidden only where it stands alone.
        text = re.sub(re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    text = well_formed(re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip())
    return text if len(text) <= limit else text[:limit] + "…"


def public(url: URL) -> str:
    return str(url.with_user(None).with_query(None).with_fragment(None))


def _basic(url: URL) -> str:
    return base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


def from_environment(env: Mapping[str, str], provider: Provider) -> Endpoint:
    if not enabled(provider, env):
        raise UsageError(f"{provider.family}_ENABLED turns this provider off. Unset it, or name another model.")
    key_variable, (url_variable, custom_url) = provider.key_variable, address(provider, env)
    if key_variable == "GEMINI_API_KEY" and env.get("GOOGLE_API_KEY") and not env.get(key_variable):
        key_variable = "GOOGLE_API_KEY"
    key, example = env.get(key_variable, "").strip(), provider.default_url or "https://NAME.openai.azure.com"
    base = _parse(custom_url or provider.default_url, url_variable, example)
    official = not provider.default_url or base.host == URL(provider.default_url).host
    if not key and official and not provider.larger_window:
        raise UsageError(f"{key_variable} is not set. Set it to your key, or name another model with --model.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{key_variable} holds characters that no key has. Copy the key again.")
    timeout_variable = f"{provider.family}_TIMEOUT_MS"
    timeout = env.get(timeout_variable, "").strip()
    if timeout and not re.fullmatch(r"[1-9][0-9]{0,11}", timeout):
        raise UsageError(f"{timeout_variable} must be a whole number of milliseconds, such as 60000.")
    return Endpoint(
        base,
        key,
        key_variable,
        url_variable,
        proxy_for(env, base),
        provider.root + provider.listing,
        int(timeout) / 1000 if timeout else None,
        timeout_variable,
        provider.larger_window,
        # Some of the servers that stand in for OpenAI refuse a field that they do not know.
        provider.cache_field if official or key_variable != "OPENAI_API_KEY" else "",
        well_formed(env.get("WARDIAN_CACHE_SECRET") or key),
    )


def proxy_for(env: Mapping[str, str], url: URL) -> URL | None:
    exempt = env.get("no_proxy") or env.get("NO_PROXY", "")
    if proxy_bypass_environment(f"{url.host}:{url.port}", {"no": exempt}):
        return None
    for variable in (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"):
        if value := env.get(variable, "").strip():
            return _parse(value if "://" in value else f"http://{value}", variable, "http://proxy.example:3128")
    return None


def _parse(text: str, variable: str, example: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port and " " not in url.host:
            url.host.encode("idna")
            return url
    except ValueError:
        pass
    # The value is not shown: it may hold a password.
    raise UsageError(f"{variable} is not an http:// or https:// URL. Set it to one like {example}.")


def tls_context(env: Mapping[str, str]) -> ssl.SSLContext:
    """Trust what the system trusts, and `SSL_CERT_FILE`."""
    # On Linux truststore reads the same bundle, but again for each connection.
    bundled = sys.platform == "linux" and ssl.get_default_verify_paths().cafile
    context = ssl.create_default_context() if bundled else truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if path := env.get("SSL_CERT_FILE"):
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise UsageError(f"Cannot load SSL_CERT_FILE ({error.strerror}). Point it at a PEM file.") from None
    return context
