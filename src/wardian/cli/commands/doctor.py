"""`wardian doctor`."""

from typing import Any

import click

from wardian.cli import show
from wardian.cli.options import client, store_flags


@click.command()
@store_flags
def doctor() -> None:
    """Say which sandboxes this machine gives, and how they are confined."""
    from wardian.sandbox import engines

    cli = client()
    report = engines.report(cli.settings.home) | {"home": str(cli.settings.home), "store": str(cli.settings.store)}
    show.out(show.as_json(report) if cli.json else "\n".join(_lines(report, "")))


def _lines(facts: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for name, value in facts.items():
        label = f"{indent}{name.replace('_', ' ')}:"
        if isinstance(value, dict):
            lines += [label, *_lines(value, f"{indent}  ")] if value else []
        elif isinstance(value, list):
            lines += [label, *(f"{indent}  {item}" for item in value)] if value else []
        elif value is not None:
            lines.append(f"{label} {('yes' if value else 'no') if isinstance(value, bool) else value}")
    return lines
