"""The exhaustive search: every short sequence of faults in every flow."""

from functools import cache
from itertools import combinations, product
from random import Random

from daozhang.sandbox import Switches
from tests.simulation.faults import OUTCOME_CLASSES, PlannedFaults
from tests.simulation.flows import FLOWS
from tests.simulation.lifecycles import SWITCH_VALUES
from tests.simulation.world import simulate


def pairs_in(row):
    return set(combinations(sorted(row.items(), key=lambda item: item[0]), 2))


ALL_PAIRS = {
    ((a, x), (b, y))
    for a, b in combinations(sorted(SWITCH_VALUES), 2)
    for x, y in product(SWITCH_VALUES[a], SWITCH_VALUES[b])
}


@cache
def pairwise_switches():
    """Settings of the switches among which every pair of values meets, the defaults first."""
    dice, rows = Random(0), [vars(Switches())]
    missing = ALL_PAIRS - pairs_in(rows[0])
    while missing:
        wanted = dict(min(missing, key=repr))
        candidates = (
            {name: dice.choice(values) for name, values in SWITCH_VALUES.items()} | wanted
            for _ in range(40)
        )
        rows.append(max(candidates, key=lambda row: len(pairs_in(row) & missing)))
        missing -= pairs_in(rows[-1])
    return [Switches(**row) for row in rows]


def run_plan(flow, plan, row, parent=None, *, story=False):
    faults = PlannedFaults(plan, parent)
    result = simulate(FLOWS[flow], 0, switches=pairwise_switches()[row], faults=faults, story=story)
    return result, faults


@cache
def without_faults(flow, row):
    return run_plan(flow, (), row)[1]


def next_faults(plan, points, allowed):
    """Each way to add a fault: at the next request of each operation, or step of each activity."""
    start = plan[-1][0] + 1 if plan else 0
    first = {}
    for index, (point, options) in enumerate(points[start:], start):
        first.setdefault(index if point == "outside" and not plan else point, (index, options))
    for index, options in first.values():
        yield from ((*plan, (index, fault)) for fault in options if allowed(fault))


def explore(flow, row, plan, depth, allowed, parent=None):
    """Run `plan`, then each extension of it up to `depth` faults. Yields (plan, result)."""
    result, faults = run_plan(flow, plan, row, parent)
    yield plan, result
    if len(plan) < depth:
        for longer in next_faults(plan, faults.points, allowed):
            yield from explore(flow, row, longer, depth, allowed, faults)


# Each search: how many faults in a row, and which ones.
SEARCHES = {
    "single": (1, lambda fault: True),
    "pairs": (2, lambda fault: True),
    "triples": (3, OUTCOME_CLASSES.__contains__),
}


def branches(search, flows):
    """The independent parts of a search, as (search, flow, row of switches, first fault).

    Single faults run under every row. In longer sequences the rows take turns, and a sequence is
    named by its faults, so each is run once.
    """
    depth, allowed = SEARCHES[search]
    rows = range(len(pairwise_switches()))
    for flow in flows:
        points = [without_faults(flow, row).points for row in rows]
        firsts = [list(next_faults((), points[row], allowed)) for row in rows]
        if depth == 1:
            yield from ((search, flow, row, plan) for row in rows for plan in firsts[row])
            continue
        by_name = {}
        for row in rows:
            for plan in firsts[row]:
                (index, fault), at = plan[0], points[row][plan[0][0]][0]
                name = (at, index if at == "outside" else None, fault)
                by_name.setdefault(name, []).append((row, plan))
        for turn, choices in enumerate(by_name.values()):
            yield (search, flow, *choices[turn % len(choices)])
