"""The slice of the simulation that runs with every change."""

import pytest

from tests.simulation.flows import FLOWS
from tests.simulation.lifecycles import run_lifecycle
from tests.simulation.search import (
    ALL_PAIRS,
    SEARCHES,
    explore,
    pairs_in,
    pairwise_switches,
)

SEEDS_PER_TEST = 50


@pytest.mark.parametrize("flow", FLOWS)
def test_no_single_fault_breaks_a_promise(flow):
    runs = list(explore(flow, 0, (), *SEARCHES["single"]))

    assert len(runs) > 20
    for plan, result in runs:
        assert not result.violations, f"faults {plan}\n{result.story}"


@pytest.mark.parametrize("first", range(0, 200, SEEDS_PER_TEST))
def test_random_lifecycles_keep_the_promises(first):
    for seed in range(first, first + SEEDS_PER_TEST):
        result = run_lifecycle(seed)
        assert not result.violations, f"seed {seed}\n{result.story}"


def test_a_run_repeats_exactly_from_its_seed():
    stories = [run_lifecycle(seed, story=True).story for seed in range(15)]

    assert [run_lifecycle(seed, story=True).story for seed in range(15)] == stories
    assert len(set(stories)) == 15


def test_every_pair_of_switch_settings_meets_in_some_row():
    assert set().union(*(pairs_in(vars(row)) for row in pairwise_switches())) == ALL_PAIRS
