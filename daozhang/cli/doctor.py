"""`daozhang doctor`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from daozhang.cli.remote import AsJson
from daozhang.cli.running import DEFAULT_CONFIG, Config, run

if TYPE_CHECKING:
    from daozhang.service.doctor import Part

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def doctor(config: Config = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Check keys, callbacks, the database, Temporal and workers. Moves no money."""
    from daozhang.service.doctor import examine

    parts = run(examine(config))
    findings = [{"part": part.name, **asdict(found)} for part in parts for found in part.findings]
    levels = [finding["level"] for finding in findings]
    if as_json:
        typer.echo(json.dumps({"ok": "problem" not in levels, "findings": findings}))
    else:
        _print_table(parts)
        typer.echo(f"Problems: {levels.count('problem')}. Warnings: {levels.count('warning')}.")
    if "problem" in levels:
        raise typer.Exit(1)


def _print_table(parts: "list[Part]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        Column("Check", no_wrap=True),
        Column("Result", no_wrap=True),
        Column("Detail", overflow="fold"),
        box=box.HORIZONTALS,
    )
    for part in parts:
        table.add_row(Text(part.name, "bold"))
        for found in part.findings:
            table.add_row(f"  {found.check}", Text(found.level, _COLOURS[found.level]), found.text)
        table.add_section()
    Console(markup=False, highlight=False, emoji=False).print(table)
