"""Every setting, once. An argument or flag beats a variable, which beats `config.json`."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from wardian.cache import policy
from wardian.core.failures import Failure, UsageError, suggest
from wardian.core.limits import Limits
from wardian.core.options import SCOPE_PATTERN, Options
from wardian.core.places import in_workspace, root_of
from wardian.core.profiles import stacked
from wardian.gate.jail import Jail
from wardian.runtime.config_yaml import variables_of
from wardian.skills.library import real_folders
from wardian.store.location import locate


class Kind(NamedTuple):
    type: Any
    metavar: str
    wanted: str


def _whole(metavar: str, least: int, most: int = 2**31) -> Kind:
    return Kind(Annotated[int, Meta(ge=least, le=most)], metavar, f"a whole number from {least} to {most}")


def _amount(metavar: str) -> Kind:
    return Kind(Annotated[float, Meta(ge=0, le=1e12)], metavar, "a number that is not negative")


SWITCH = Kind(bool, "", "1 or 0")
MODEL = Kind(str, "PROVIDER:NAME", "a model's name")
PATH = Kind(str, "PATH", "a path")
MS, COUNT, KB = _whole("MS", 1), _whole("N", 1), _whole("KB", 8, 1 << 19)
EFFORT = Kind(Literal["low", "medium", "high", "xhigh"], "LEVEL", "low, medium, high or xhigh")
ENGINE = Kind(Literal["auto", "microvm", "process"], "auto|microvm|process", "auto, microvm or process")
RISK = Kind(Literal["LOW", "MEDIUM", "HIGH", "CRITICAL"], "LEVEL", "LOW, MEDIUM, HIGH or CRITICAL")
CACHE = Kind(policy.Kind, "STORE", "off, memory, sqlite or redis")
REACH = Kind(Literal["user", "agent", "session", "off"], "user|agent|session|off", "user, agent, session or off")
SCOPE = Kind(
    Annotated[str, Meta(max_length=200, pattern=SCOPE_PATTERN)],
    "NAME",
    "up to five names with / between them, like acme/apollo",
)
NAMES = Kind(str, "NAMES", "names with spaces between them")


class Setting(NamedTuple):
    """`field` is its name in `Options` or `Limits`, if that differs. `also` has the originals' variables for it."""

    name: str
    kind: Kind
    help: str
    also: str = ""
    field: str = ""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return f"WARDIAN_{self.name.upper()}"

    @property
    def key(self) -> str:
        first, *rest = self.name.split("_")
        return first + "".join(map(str.title, rest))

    @property
    def default(self) -> Any:
        return _DEFAULTS.get(self.field or self.name)

    def parse(self, value: Any, source: str) -> Any:
        try:
            return msgspec.convert(os.fspath(value) if isinstance(value, Path) else value, self.kind.type, strict=False)
        except msgspec.ValidationError:
            raise UsageError(f"{source} must be {self.kind.wanted}, not {value!r}.") from None


S = Setting
RUN_SETTINGS = (
    S("model", MODEL, "The model. Default: that of the provider whose key is set.", "HYPHA_MODEL COPILOT_MODEL"),
    S("fallback_model", MODEL, "Takes over when the model fails."),
    S("reasoning_effort", EFFORT, "How hard the model thinks.", "HYPERAGENT_REASONING_EFFORT"),
    S("audit_effort", EFFORT, "How hard it thinks when it audits a plugin."),
    S("context_window", _whole("TOKENS", 1000), "Summarise the conversation when it nears this size."),
    S("skill", NAMES, "Follow these skills.", "HYPERAGENT_SKILL"),
    S("memory", REACH, "How far a model's memories reach. Default: user, or session for your own Agent."),
    S("memory_scope", SCOPE, "Keep a model's memories apart under this name, such as acme/apollo."),
    S("memory_budget", _whole("TOKENS", 0), "The room for memories that join a request."),
    S("skip_suggest", SWITCH, "Add no guidance for a request's trigger words.", "HYPERAGENT_SKIP_SUGGEST"),
    S("tune", SWITCH, "Have the model note its decisions, and log them.", "HYPERAGENT_TUNE"),
    S("base_dir", PATH, "Let the model read and write this folder.", "HYPERAGENT_BASE_DIR"),
    S("workspace", Kind(str, "NAME", "a name"), "Work in this workspace of the store, and in no folder."),
    S("auto_approve", SWITCH, "Answer approvals and questions, but never a quarantine.", "HYPERAGENT_AUTO_APPROVE"),
    S("confirm_writes", SWITCH, "Ask before each change to a file, showing a diff."),
    S("approval_ttl", _amount("SECONDS"), "How long an approval holds before it is used."),
    S("no_cache", SWITCH, "Take nothing from the caches in this run, and put nothing in."),
    S("max_steps", COUNT, "Model replies in a run."),
    S("max_tokens", COUNT, "Tokens in a run, in and out."),
    S("max_cost", _amount("DOLLARS"), "The cost of a run, at list prices. No request is made once it is reached."),
    S("max_time", _amount("SECONDS"), "Working time of a run. Waiting does not count."),
    S("max_attempts", COUNT, "Attempts at one model request."),
    S("max_repeats", COUNT, "Identical steps in a row before a run is stopped."),
    S("send_timeout", MS, "How long the model may stay silent.", "HYPERAGENT_SEND_TIMEOUT_MS", "send_timeout_ms"),
    S("sandbox", ENGINE, "The engine. Default: auto, the micro-VM where it works. A session keeps its engine."),
    S("profile", NAMES, "Raise the limits below for a kind of work. Several can be named.", "HYPERAGENT_PROFILE"),
    S("cpu_timeout", MS, "CPU time of one call of code.", "HYPERLIGHT_CPU_TIMEOUT_MS", "cpu_ms"),
    S("wall_timeout", MS, "Wall time of one call, without its host calls.", "HYPERLIGHT_WALL_TIMEOUT_MS", "wall_ms"),
    S("host_timeout", MS, "Time that one call may spend in host calls, or in a read tool.", field="host_ms"),
    S("heap_size", _whole("MB", 1, 1 << 16), "Memory of one call.", "HYPERLIGHT_HEAP_SIZE_MB", "heap_mb"),
    S("scratch_size", _whole("MB", 3, 1 << 12), "A micro-VM's stack.", "HYPERLIGHT_SCRATCH_SIZE_MB", "scratch_mb"),
    S("input_buffer", KB, "Size of a call's event.", "HYPERLIGHT_INPUT_BUFFER_KB", "input_kb"),
    S("output_buffer", KB, "Size of a call's result.", "HYPERLIGHT_OUTPUT_BUFFER_KB", "output_kb"),
    S("output_threshold", _whole("BYTES", 1024), "A larger result is previewed.", "HYPERAGENT_OUTPUT_THRESHOLD_BYTES"),
)  # fmt: skip
STORE_SETTINGS = (
    S("store", PATH, "A SQLite file, or postgresql://…. Default: wardian.db in WARDIAN_HOME."),
    S("blobs", Kind(str, "URL", "a URL"), "Put large values in s3://BUCKET/FOLDER. Default: in the store."),
    S("lease_seconds", _whole("SECONDS", 1, 3600), "On PostgreSQL, how long a silent process keeps its runs (15)."),
    S("plugins_dir", PATH, "Custom plugins. Default: plugins in WARDIAN_HOME.", "HYPERAGENT_PLUGINS_DIR"),
    S("skills_dir", PATH, "Your skills. Default: skills in WARDIAN_HOME.", "HYPERAGENT_USER_SKILLS_DIR"),
    S("embedding_model", MODEL, "Lets memory search by meaning. Default: none, so keywords alone."),
    S("max_risk_level", RISK, "A custom plugin that is judged riskier is refused."),
    S("serving_cache", CACHE, "Reuse models' replies: off, memory, sqlite or redis.", "HYPHA_SERVING_CACHE"),
    S("workcache", CACHE, "Reuse the results of code: off, memory, sqlite or redis.", "HYPHA_WORKCACHE"),
    S("journal_days", _amount("DAYS"), "How long a finished run can be replayed and undone."),
    S("artifact_days", _amount("DAYS"), "How long the versions of written files are kept."),
    S("artifact_mb", _amount("MB"), "The space that they may take for each user."),
    S("journal_mb", _amount("MB"), "The space that finished runs keep for that."),
)
DISPLAY_SETTINGS = (
    S("verbose", SWITCH, "Show the model's reasoning, and the results of code.", "HYPERAGENT_VERBOSE"),
    S("very_verbose", SWITCH, "Show every tool's whole result too.", "HYPERAGENT_VERY_VERBOSE"),
    S("markdown", SWITCH, "Draw answers as Markdown. Default: at a terminal.", "HYPERAGENT_MARKDOWN"),
    S("show_code", SWITCH, "Show the code that is run, and log it.", "HYPERAGENT_SHOW_CODE"),
    S("show_timing", SWITCH, "Show where each run's time went, and log it.", "HYPERAGENT_SHOW_TIMING"),
    S("code_log", PATH, "Log code to this file.", "HYPERAGENT_CODE_LOG"),
    S("timing_log", PATH, "Log timings to this file.", "HYPERAGENT_TIMING_LOG"),
    S("transcript", SWITCH, "Record the conversation as text.", "HYPERAGENT_TRANSCRIPT"),
    S("debug", SWITCH, "Log every event.", "HYPERAGENT_DEBUG"),
)  # fmt: skip
"""These concern the command line alone."""
SERVER_SETTINGS = (
    S("host", Kind(str, "ADDRESS", "an address"), "The address to listen on."),
    S("port", _whole("N", 0, 65_535), "The port. 0 takes any that is free."),
    S("allowed_hosts", NAMES, "Host names by which the server is reached, beside localhost and its addresses."),
    S("allowed_origins", NAMES, "Other sites whose pages may call the API, such as https://app.example.com."),
    S("multi_user", SWITCH, "Let in users other than the owner."),
    S("open_registration", SWITCH, "Let anybody register. Otherwise the owner registers each user."),
    S("packs", PATH, "Serve the workflows of this pack, or of this folder of packs."),
    S("user_models", NAMES, "Models that users may choose, beside the server's own."),
    S("share", NAMES, "What users may use of yours: MCP servers, HTTP tools and secrets by name, plugins and prompts."),
    S("rate_limit", COUNT, "Requests a minute for each user but the owner."),
    S("user_runs", COUNT, "Runs that such a user may have queued or running."),
    S("user_tokens", COUNT, "Tokens that such a user may spend in 24 hours."),
    S("user_mb", _amount("MB"), "What such a user's sessions and memories may take in the store."),
    S("temporal", Kind(str, "HOST:PORT", "an address"), "Temporal's address. With it, workers advance the runs."),
    S("drain_time", _amount("SECONDS"), "Time for runs to finish after SIGTERM. The rest go on at the next start."),
)  # fmt: skip
WORKER_SETTINGS = (S("worker_sessions", COUNT, "Sessions that a worker advances at once. Waiting ones do not count."),)
SETTINGS = {s.name: s for s in (*RUN_SETTINGS, *STORE_SETTINGS, *DISPLAY_SETTINGS, *SERVER_SETTINGS, *WORKER_SETTINGS)}
_SECTIONS = {
    name: S(name, Kind(dict[str, Any], "", "an object"), "")
    for name in ("mcp_servers", "http_tools", "secrets", "idempotency_headers", "memory_providers")
}
"""These have no flag or variable. Whoever uses one checks what is in it."""
_DEFAULTS = msgspec.structs.asdict(Options()) | msgspec.structs.asdict(Limits())
_DEFAULTS |= {"artifact_days": 90, "artifact_mb": 2048}
_DEFAULTS |= {"journal_days": 30, "journal_mb": 2048, "max_risk_level": "MEDIUM"}
_DEFAULTS |= {"host": "127.0.0.1", "port": 3000, "rate_limit": 600, "user_runs": 20, "drain_time": 5}
_DEFAULTS |= {"user_mb": 2048, "worker_sessions": 200}
_DEFAULTS |= {"serving_cache": "off", "workcache": "memory"}
_SCRIPT = re.compile(r"^[^\0]*\.([cm]?[jt]s|py|sh|rb|php|jar)$")


class Settings:
    """`chosen` holds only what somebody has set, so that a session can keep its own value for the rest."""

    def __init__(
        self, given: Mapping[str, Any], config: str | None = None, env_file: str | None = None, *, flags: bool = False
    ) -> None:
        self.home = _real(os.environ.get("WARDIAN_HOME") or "~/.wardian")
        self.file = _real(config or self.home / "config.json")
        self._keys = [str(_real(env_file))] if env_file else []
        if self.file.suffix in (".yaml", ".yml"):
            for variable, text in variables_of(self.file).items():
                os.environ.setdefault(variable, text)
            self._keys.append(str(self.file))
            self.file, config = self.home / "config.json", None
        self.chosen = _read_config(self.file, required=bool(config))
        for setting in SETTINGS.values():
            for variable in *setting.also.split(), setting.variable:
                if value := os.environ.get(variable, "").strip():
                    if variable == "HYPHA_MODEL" and (provider := os.environ.get("HYPHA_PROVIDER", "").strip()):
                        value = f"{provider}:{value}"
                    self.chosen[setting.name] = setting.parse(value, variable)
        self.given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if not (known := SETTINGS.get(name) or _SECTIONS.get(name)):
                raise UsageError(f"There is no setting {name!r}. {suggest(name, SETTINGS)}")
            if value is not None:
                self.chosen[name] = known.parse(value, known.flag if flags else name)
        for kind in "plugins", "skills":
            self.chosen[f"{kind}_dir"] = str(_real(self.chosen.get(f"{kind}_dir") or self.home / kind))
        self.chosen.setdefault("max_risk_level", self["max_risk_level"])
        self.chosen["caches"] = policy.policies(os.environ, self.home, self["serving_cache"], self["workcache"])
        if ("workspace" in self.given) != ("base_dir" in self.given):
            self.chosen.pop("base_dir" if "workspace" in self.given else "workspace", None)
        if "workspace" in self.chosen:
            if "base_dir" in self.chosen:
                raise UsageError("A run has a --workspace or a --base-dir. Give only one of them.")
            self.chosen["base_dir"] = root_of(self.chosen["workspace"])
        elif "base_dir" in self.chosen:
            if not self.chosen["base_dir"].strip():
                raise UsageError("--base-dir is empty. Name a folder, or `.` for the current one.")
            self.chosen["base_dir"] = str(_real(self.chosen["base_dir"]))
        try:
            self._profile = stacked(self.chosen.get("profile", "default")).limits
        except Failure as failure:
            raise UsageError(str(failure)) from None
        # Tools can read what was chosen, and a URL has a password.
        self.store = locate(self.chosen.pop("store", "") or str(self.home / "wardian.db"))

    def __getitem__(self, name: str) -> Any:
        return self.chosen.get(name, SETTINGS[name].default)

    @property
    def protected(self) -> tuple[str, ...]:
        suffixes = ("", "-wal", "-shm", "-journal", "-owners", "-setup") if isinstance(self.store, Path) else ()
        beside = (f"{self.store}{suffix}" for suffix in suffixes)
        logs = (str(_real(self.chosen[name])) for name in ("code_log", "timing_log") if name in self.chosen)
        folders = str(self.home), self.chosen["plugins_dir"], *real_folders(self.chosen["skills_dir"])
        return (
            *folders,
            str(self.file),
            *self._keys,
            *beside,
            *logs,
            *self.chosen["caches"].files,
            *self._server_scripts(),
        )

    def _server_scripts(self) -> Iterator[str]:
        """An MCP server runs unconfined, so a model that could rewrite its script would have left the sandbox."""
        for entry in self.chosen.get("mcp_servers", {}).values():
            if isinstance(entry, dict) and isinstance(arguments := entry.get("args") or [], list):
                for word in filter(_SCRIPT.search, map(str, [entry.get("command"), *arguments])):
                    yield str(_real(_real(str(entry.get("cwd") or ".")) / os.path.expanduser(word)))

    def folder(self) -> str | None:
        """The base folder, checked and made, if there is one to grant."""
        folder: str | None = self.chosen.get("base_dir")
        if folder and not in_workspace(folder):
            if Jail(folder, self.protected).protects(folder):
                raise UsageError(f"{folder} belongs to Wardian itself. Choose another --base-dir.")
            try:
                os.makedirs(folder, exist_ok=True)
            except OSError as error:
                raise UsageError(f"Cannot use {folder} as --base-dir: {error.strerror}. Name a folder.") from error
        return folder

    def options(self, base: Options) -> Options:
        values = self._profile | {
            (s.field or s.name): self.chosen[s.name] for s in RUN_SETTINGS if s.name in self.chosen
        }
        limits = {name: value for name, value in values.items() if name in Limits.__struct_fields__}
        rest = {name: value for name, value in values.items() if name in Options.__struct_fields__}
        return msgspec.structs.replace(base, limits=msgspec.structs.replace(base.limits, **limits), **rest)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _read_config(path: Path, required: bool) -> dict[str, Any]:
    try:
        config = json.loads(data if (data := path.read_bytes()).strip() else "{}")
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not required:
            return {}
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Comments and trailing commas are not allowed.") from error
    if not isinstance(config, dict):
        raise UsageError(f'{path} must hold one JSON object, such as {{"maxSteps": 100}}.')
    config.pop("maxAuditLogSizeMb", None)  # HyperAgent's, for a log file. Here the store is the audit log.
    by_key = {setting.key: setting for setting in (SETTINGS | _SECTIONS).values()}
    for key in config.keys() - by_key.keys():
        raise UsageError(f"{path} has the unknown key {key!r}. {suggest(key, by_key)}")
    given = ((by_key[key], value) for key, value in config.items() if value is not None)
    return {setting.name: setting.parse(value, f"{setting.key} in {path}") for setting, value in given}
