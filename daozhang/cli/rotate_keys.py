"""`daozhang rotate-keys`."""

import typer

from daozhang.cli.remote import fail
from daozhang.cli.running import DEFAULT_CONFIG, Config, run

_REPORT_EVERY = 10_000


def rotate_keys(config: Config = DEFAULT_CONFIG) -> None:
    """Encrypt the whole ledger under the first of ledger.keys. Safe beside live traffic."""
    from daozhang.config.settings import load_settings
    from daozhang.ledger.rotation import Progress, rotate
    from daozhang.service.daozhang import open_ledger

    settings = load_settings(config).ledger

    async def rotate_all() -> list[Progress]:
        ledger, columns = open_ledger(settings), {}
        try:
            async for progress in rotate(ledger, settings.keys[0].get_secret_value()):
                columns[progress.column] = progress
                if progress.checked % _REPORT_EVERY == 0:
                    typer.echo(f"{progress.column}: {progress.checked:,} rows so far", err=True)
        finally:
            ledger.close()
        return list(columns.values())

    columns = run(rotate_all())
    for done in columns:
        typer.echo(f"{done.column}: {done.checked:,} rows, {done.rotated:,} encrypted anew")
    if unreadable := sum(done.unreadable for done in columns):
        fail(f"none of ledger.keys decrypts {unreadable:,} values; add the key that wrote them")
    if any(done.rotated for done in columns):
        typer.echo("Run this again before removing a key, in case a process still writes with it.")
    else:
        typer.echo("Everything is under the first key. Only older backups need the others.")
