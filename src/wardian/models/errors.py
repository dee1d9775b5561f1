"""What a server's error means: whether another attempt can help, and what a person can do about it."""

import json
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from wardian.core.failures import Category, Failure

# A remedy may name `{key}` and `{url}`, the provider's two variables, and `{window}`, how to get a larger one.
Verdict = tuple[Category, str]

OVERFLOW: Verdict = ("context_overflow", "Start a new session, or {window}.")
NO_CREDIT: Verdict = ("resource_exhausted", "Check the credit and spending limit of the account behind {key}.")
BAD_REQUEST: Verdict = ("validation", "Check the model's name and settings.")
BUSY: Verdict = ("transient_dependency", "Try again later.")
WRONG_PLACE: Verdict = ("permanent_dependency", "Check the model's name and {url}.")

BY_STATUS: dict[int, Verdict] = {
    401: ("authentication", "Set {key} to a valid key."),
    402: NO_CREDIT,
    403: ("authorization", "Check that {key} may use this model."),
    404: WRONG_PLACE,
    405: WRONG_PLACE,
    407: ("authentication", "Put the proxy's user and password in its URL."),
    408: ("timeout", "Try again later."),
    409: ("concurrency_conflict", "Try again later."),
    413: OVERFLOW,
    429: ("rate_limit", "Wait, or raise the account's rate limit."),
    501: WRONG_PLACE,
    504: ("timeout", "Try again later."),
    505: WRONG_PLACE,
}

# These come with 400, 429 or 500, depending on the server, and no wait cures them.
BY_WORDS: dict[str, Verdict] = {
    r"insufficient_quota|spend_limit|credit.balance|billing_(error|hard_limit|not_active)": NO_CREDIT,
    r"context_length_exceeded|exceed_context_size|maximum context length|(prompt|input) is too long"
    r"|exceeds? (the )?(available |model's )?context|context size has been exceeded|longer than the model's context"
    r"|exceeds the maximum number of tokens|request too large for|longer than the context length": OVERFLOW,
    r"enable-auto-tool-choice|requires --jinja": (
        "validation",
        "Start the server with that flag.",
    ),
    r"API_KEY_INVALID|pass a valid API key": BY_STATUS[401],
}

# An error inside a stream has no status of its own.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_image": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "timeout_error": 408,
    "conflict_error": 409,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


def error_in(data: dict[str, Any]) -> Any:
    response = data.get("response")
    return data.get("error") or (isinstance(response, dict) and response.get("error"))


def read_error(body: str) -> tuple[str, int]:
    """Return the server's own words, and the status that they stand for."""
    try:
        error: Any = json.loads(body)
    except (ValueError, RecursionError):
        title = re.search(r"<title>([^<]+)", body, re.IGNORECASE)
        return title[1] if title else body, 500
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error_in(error) or error
    if not isinstance(error, dict):
        return str(error), 500
    labels = [str(error.get(field)) for field in ("code", "status", "type")]
    statuses = [int(label) if re.fullmatch(r"[45]\d\d", label) else STATUS_OF_TYPE.get(label) for label in labels]
    return str(error.get("message") or error.get("detail") or body), next(filter(None, statuses), 500)


def classify(status: int, body: str, headers: Mapping[str, str]) -> Verdict:
    for pattern, verdict in BY_WORDS.items():
        if status not in (401, 403) and re.search(pattern, body, re.IGNORECASE):
            return verdict
    if (status == 429 or status >= 500) and headers.get("x-should-retry") == "false":
        return "permanent_dependency", "The server says that trying again will not help."
    return BY_STATUS.get(status, BUSY if status >= 500 else BAD_REQUEST)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asks us to wait."""
    from email.utils import mktime_tz, parsedate_tz

    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(header, "")
        try:
            seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(value)) else float(value) * unit
        except (ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return 0.0


def refusal(reason: str) -> Failure:
    return Failure(
        f"The model refused: {reason.rstrip('.')}. Reword the request, or use another model.", "authorization"
    )
