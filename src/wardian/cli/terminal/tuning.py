"""Slash commands that change settings. A change holds until the process ends."""

from functools import partial
from typing import TYPE_CHECKING

from wardian.cli.terminal.commands import command
from wardian.core.options import Options
from wardian.models.providers import PREFIXES
from wardian.runtime.settings import SETTINGS

if TYPE_CHECKING:
    from wardian.cli.terminal.conversation import Conversation

_NUMBERS = {
    "/timeout": {"cpu": "cpu_timeout", "wall": "wall_timeout", "send": "send_timeout"},
    "/buffer": {"input": "input_buffer", "output": "output_buffer"},
    "/set": {"heap": "heap_size", "scratch": "scratch_size"},
    "/reasoning": {"conversation": "reasoning_effort", "audit": "audit_effort"},
}
_SWITCHES = ("show_code", "show_timing", "debug", "transcript", "verbose", "markdown")
_LEVELS = ("low", "medium", "high", "xhigh")


def _shown(talk: "Conversation", *names: str) -> list[tuple[str, str]]:
    """What the next run would have, with what the model or a profile has changed."""
    state, options = talk.state(), talk.settings.options(Options())
    rows = []
    for setting in (SETTINGS[name] for name in names):
        field = setting.field or setting.name
        value = getattr(options.limits, field, None) or getattr(options, field, talk.settings[setting.name])
        if field in state.holdings.limits and getattr(state.options.limits, field) == value:
            value = state.holdings.limits[field]
        unit = {"MS": " ms", "MB": " MB", "KB": " KB"}.get(setting.kind.metavar, "")
        rows.append((setting.name.replace("_", " "), f"{value or 'default'}{unit}"))
    return rows


def _settle(talk: "Conversation", *names: str) -> None:
    """The session's own limit gives way to a setting that changes, so one that does not change needs the tool."""
    state, limits = talk.state(), talk.settings.options(Options()).limits
    fields = {name: SETTINGS[name].field for name in names if SETTINGS[name].field in state.holdings.limits}
    stuck = {
        SETTINGS[name].key.removesuffix("Size"): getattr(limits, field)
        for name, field in fields.items()
        if getattr(limits, field) == getattr(state.options.limits, field)
    }
    if stuck:
        talk.call("configure_sandbox", 1, **stuck)
    talk.table(_shown(talk, *names))


def _set(name: str, typed: str, talk: "Conversation", value: str) -> None:
    talk.settings.chosen[name] = SETTINGS[name].parse(value, typed)
    _settle(talk, name)


def _reset(names: tuple[str, ...], talk: "Conversation") -> None:
    for name in names:
        talk.settings.chosen.pop(name, None)
    talk.settings.chosen |= {name: talk.at_start[name] for name in names if name in talk.at_start}
    _settle(talk, *names)


def _toggle(name: str, talk: "Conversation") -> None:
    chosen, view = talk.settings.chosen, talk.client.view
    chosen[name] = not (view.markdown if name == "markdown" else chosen.get(name))
    if name == "verbose" and chosen.pop("very_verbose", None):
        chosen[name] = False
    talk.say(f"{name.replace('_', '-')} is {'on' if chosen[name] else 'off'}.")
    view.logs.open()


for _family, _words in _NUMBERS.items():
    for _word, _name in _words.items():
        _setting, _typed = SETTINGS[_name], f"{_family} {_word}"
        _names = (lambda _: _LEVELS) if _family == "/reasoning" else None
        command(_typed, _setting.kind.metavar, _names, _setting.help)(partial(_set, _name, _typed))
    command(f"{_family} reset", help="Go back to what you started with.")(partial(_reset, (*_words.values(),)))
for _name in _SWITCHES:
    command(SETTINGS[_name].flag.replace("--", "/"), help=f"On or off. {SETTINGS[_name].help}")(partial(_toggle, _name))


@command("/profile show", help="Show the limits in force.")
def limits(talk: "Conversation") -> None:
    talk.table(
        _shown(talk, *(name for family in ("/timeout", "/set", "/buffer") for name in _NUMBERS[family].values()))
    )


@command("/config")
def config(talk: "Conversation") -> None:
    """Show the model, limits and grants."""
    from wardian.plugins.catalog import state_of

    state, chosen = talk.state(), talk.settings.chosen
    grants = [state_of(name, grant) for name, grant in sorted(state.holdings.plugins.items())]
    if "base_dir" in chosen and not grants:
        grants = [f"files in {chosen['base_dir']}"]
    switches = [name.replace("_", "-") for name, value in chosen.items() if value is True]
    talk.table(
        [
            ("model", talk.model()),
            ("session", talk.session or "new"),
            ("sandbox", state.limits.engine if state.user else talk.settings["sandbox"] or "auto"),
            *_shown(talk, *(name for words in _NUMBERS.values() for name in words.values()), "max_steps"),
            ("plugins", "; ".join(grants) or "none"),
            ("switched on", ", ".join(switches) or "nothing"),
            ("home", str(talk.settings.home)),
        ]
    )


@command("/models", "[PROVIDER]", lambda _: PREFIXES)
def models(talk: "Conversation", provider: str = "") -> None:
    """List the models of the providers that are set up, and which have vision or reasoning."""
    current = talk.model()
    found = talk.client.models(provider)
    talk.listed = list(found)
    marks = {name: [ability for ability, has in can.items() if has] for name, can in found.items()}
    talk.table([(name, "  ".join(marks[name] + ["← current"] * (name == current))) for name in found])
    if silent := dict.fromkeys(f"{name.partition(':')[0]}:" for name, can in found.items() if len(can) < 2):
        talk.say(f"\nUnmarked models of {', '.join(silent)} may see or reason too: the provider does not say.")


@command("/model", "[PROVIDER:NAME]", lambda talk: talk.listed or [f"{prefix}:" for prefix in PREFIXES])
def model(talk: "Conversation", name: str = "") -> None:
    """Switch the model. The conversation is kept."""
    before = talk.model()
    if name:
        talk.settings.chosen["model"] = talk.client.check_model(name)
    talk.say(f"{before} → {talk.model()}" if name else before)
