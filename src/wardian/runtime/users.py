"""What a server's users have of the operator's settings, and where their sessions work."""

import re
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from wardian.core import places
from wardian.core.failures import UsageError
from wardian.core.state import State
from wardian.runtime.app import App
from wardian.runtime.settings import Settings


def changed(settings: Settings, **values: Any) -> Settings:
    """A copy with these values, which are not checked. None leaves one as it is."""
    new = copy(settings)
    new.chosen = settings.chosen | {name: value for name, value in values.items() if value is not None}
    return new


def own_folder(settings: Settings, user: str) -> Path:
    return settings.home / "users" / user


def check_users(app: App, settings: Settings) -> None:
    if (process := app.spec.process) and process.single_user and settings["multi_user"]:
        raise UsageError(f"The pack {process.pack} is for a single user, so it cannot be served with --multi-user.")


def terms_of(user: str, settings: Settings, app: App) -> tuple[Settings, App]:
    """No approval opens a folder beyond --base-dir. Anyone but the owner lacks even that, has skills of their own, and
    of the rest only what --share names.
    """
    settings = changed(settings, confined=True)
    if user == places.OWNER:
        return settings, app
    shared, own = (settings["share"] or "").replace(",", " ").split(), own_folder(settings, user)
    sections = {
        section: {name: entry for name, entry in settings.chosen.get(section, {}).items() if name in shared}
        for section in ("mcp_servers", "secrets", "memory_providers")
    }
    plugins = None if "plugins" in shared else str(own / "plugins")
    narrowed = changed(settings, **sections, plugins_dir=plugins, skills_dir=str(own / "skills"), guest=True)
    for name in "base_dir", "workspace", "skill":
        narrowed.chosen.pop(name, None)
    return narrowed, without(app, (name for name in settings.chosen.get("http_tools", {}) if name not in shared))


def without(app: App, tools: Iterable[str]) -> App:
    hidden = {tool.replace(".", "_") for tool in tools}
    spec = msgspec.structs.replace(app.spec, tools=tuple(tool for tool in app.spec.tools if tool.name not in hidden))
    return replace(app, spec=spec, tools={name: t for name, t in app.tools.items() if name not in hidden})


def workspace_of(session: str, state: State) -> str:
    """The name of the one that it has worked in, or else of its own."""
    if places.in_workspace(folder := state.options.base_dir or ""):
        return places.split(folder)[0]
    return session if re.fullmatch("ses_[0-9a-f]{16}", session) else f"ses_{sha256(session.encode()).hexdigest()[:32]}"
