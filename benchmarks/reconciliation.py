"""A day's trade bill against the ledger: daozhang beside a pandas script with the same checks.

daozhang's time is its whole scheduled path after the download: it also stores the original,
queries the sandbox about each difference, and records differences and cases.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_SIDES = ("daozhang", "pandas")
_MEASURES = ("wall_s", "cpu_s", "peak_mb")


def _in_subprocess(*arguments: object) -> None:
    """A child's peak memory starts from its parent's, so this process never grows."""
    command = [sys.executable, "-m", *map(str, arguments)]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])


def _run(what: str, directory: Path) -> dict[str, Any]:
    _in_subprocess("benchmarks.reconciliation_runs", what, directory)
    result: dict[str, Any] = json.loads((directory / "result.json").read_text())
    if result.pop("found") != json.loads((directory / "facts.json").read_text())["planted"]:
        raise RuntimeError(f"{what} did not find exactly the planted differences")
    return result


def _compare(directory: Path, runs: int) -> dict[str, dict[str, float]]:
    turns = [{side: _run(side, directory) for side in _SIDES} for _ in range(runs)]
    if len({turn[side]["fee_fen"] for turn in turns for side in _SIDES}) != 1:
        raise RuntimeError("the two sides total the fees differently")
    return {
        side: {name: statistics.median(turn[side][name] for turn in turns) for name in _MEASURES}
        for side in _SIDES
    }


def main(rows: int = 1_000_000, runs: int = 3) -> dict[str, Any]:
    """Print and return the medians of alternating runs, at `rows` and at a tenth of it."""
    sizes = {}
    with tempfile.TemporaryDirectory(prefix="daozhang-bench-") as temporary:
        for count in (rows // 10, rows):
            directory = Path(temporary) / str(count)
            _in_subprocess("benchmarks.reconciliation_data", directory, count)
            sizes[count] = _compare(directory, runs)
        checkouts = _run("checkouts", directory)
    ours, theirs = (sizes[rows][side] for side in _SIDES)
    figures = {
        "sizes": sizes,
        "speedup": theirs["wall_s"] / ours["wall_s"],
        "cpu_speedup": theirs["cpu_s"] / ours["cpu_s"],
        "memory_share": ours["peak_mb"] / theirs["peak_mb"],
        "growth": ours["wall_s"] / sizes[rows // 10]["daozhang"]["wall_s"],
        "checkouts": {when: checkouts[when] for when in ("idle", "during")},
    }
    _print(figures)
    return figures


def _print(figures: dict[str, Any]) -> None:
    print(f"{'Rows':>10}  {'':8}  {'Wall s':>7}  {'CPU s':>7}  {'Peak MB':>7}")
    for count, sides in figures["sizes"].items():
        for side, found in sides.items():
            wall_s, cpu_s, peak_mb = (found[name] for name in _MEASURES)
            print(f"{count:>10,}  {side:8}  {wall_s:7.2f}  {cpu_s:7.2f}  {peak_mb:7.0f}")
    print(
        f"{figures['speedup']:.2f}x as fast as pandas ({figures['cpu_speedup']:.2f}x by CPU time), "
        f"in {figures['memory_share']:.0%} of its memory. "
        f"Ten times the rows take {figures['growth']:.1f} times as long."
    )
    for when, found in figures["checkouts"].items():
        print(
            f"Checkouts {'before' if when == 'idle' else 'meanwhile'}: {found['count']}, "
            f"median {found['median_ms']:.0f} ms, worst {found['worst_ms']:.0f} ms."
        )
    stall_ms = figures["checkouts"]["during"]["loop_stall_ms"]
    print(f"The event loop was held for {stall_ms:.0f} ms at most.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="at least 40,000")
    parser.add_argument("--runs", type=int, default=3)
    main(**vars(parser.parse_args()))
