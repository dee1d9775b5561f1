"""A plugin is a `host:` module that has to be enabled, with the settings that it is enabled with."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from wardian.core.failures import Failure
from wardian.core.places import in_workspace
from wardian.gate.context import Context
from wardian.gate.jail import Jail, inside
from wardian.gate.tool import Tool

Config = dict[str, Any]


def real_folder(ctx: Context, config: Config, current: Config) -> Config:
    options = ctx.state.options
    bound = options.base_dir or options.cwd
    if in_workspace(bound):
        if os.path.normpath(config.get("baseDir", "")) not in (".", bound):
            raise Failure(f"Access denied: this session has {bound} and no other folder. Leave out baseDir.")
        return config | {"baseDir": bound}
    folder = os.path.realpath(os.path.join(bound, os.path.expanduser(config.get("baseDir", ""))))
    if (options.auto_approve or ctx.gate.config.get("confined")) and folder != current.get("baseDir"):
        if not inside(folder, bound):
            who = "--auto-approve" if options.auto_approve else "This server"
            raise Failure(f"{who} grants nothing outside {bound}. Work there, or ask the user for --base-dir.")
        Jail(bound, ctx.gate.protected).resolve(folder)
    if Jail(folder, ctx.gate.protected).protects(folder):
        raise Failure(f"Access denied: {folder} belongs to Wardian itself. Choose another baseDir.")
    return config | {"baseDir": folder}


def folder_of(config: Config) -> str:
    """For the model. A name that differs in each session would keep like requests out of the serving cache."""
    folder: str = config["baseDir"]
    return "the session's workspace" if folder.startswith("workspace:ses_") else folder


def _in_folder(config: Config) -> str:
    return f"in {folder_of(config)}"


@dataclass(frozen=True)
class Plugin:
    """Each function's docstring is its JavaScript signature. `companions` are enabled with it, on the same folder.

    `resolve` turns the config that is asked for, given the one in force, into exactly what would be granted, or
    refuses it. `scope` says in a few words how far that reaches.
    """

    name: str
    description: str
    risk: str
    config: type[msgspec.Struct]
    functions: tuple[Tool[..., Any], ...]
    companions: tuple[str, ...] = ()
    resolve: Callable[[Context, Config, Config], Config] = real_folder
    scope: Callable[[Config], str] = _in_folder

    @cached_property
    def api(self) -> str:
        return f"host:{self.name}: " + "; ".join(function.signature for function in self.functions)

    def check(self, config: Config) -> Config:
        """The settings that differ from the defaults."""
        try:
            checked: Config = msgspec.to_builtins(msgspec.convert(config, self.config, strict=False))
        except msgspec.ValidationError as error:
            settings = ", ".join(self.config.__struct_encode_fields__)
            raise Failure(f"Invalid config for {self.name}: {error}. It takes {settings}.") from error
        return checked
