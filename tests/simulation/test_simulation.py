"""The slice of the simulation that runs with every change."""

from random import Random

import pytest

from tests.simulation import shortcuts
from tests.simulation.actors import PAYMENT
from tests.simulation.direct_sql import DirectConnection
from tests.simulation.flows import FLOWS
from tests.simulation.lifecycles import run_lifecycle
from tests.simulation.search import (
    ALL_PAIRS,
    SEARCHES,
    next_faults,
    pairs_in,
    pairwise_switches,
    run_plan,
    without_faults,
)
from tests.simulation.tallies import Progress, Tally
from tests.simulation.telling import paid_order
from tests.simulation.world import simulate

SEEDS_PER_TEST = 50
SINGLE_FAULTS_PER_FLOW = 16


@pytest.mark.parametrize("flow", FLOWS)
def test_no_single_fault_breaks_a_promise(flow):
    dice = Random(flow)
    row = dice.randrange(len(pairwise_switches()))
    plans = list(next_faults((), without_faults(flow, row).points, SEARCHES["single"][1]))

    for plan in [(), *dice.sample(plans, SINGLE_FAULTS_PER_FLOW)]:
        result, _ = run_plan(flow, plan, row)
        assert not result.violations, f"switches {row}, faults {plan}\n{result.story}"


@pytest.mark.parametrize("first", range(0, 150, SEEDS_PER_TEST))
def test_random_lifecycles_keep_the_promises(first):
    for seed in range(first, first + SEEDS_PER_TEST):
        result = run_lifecycle(seed)
        assert not result.violations, f"seed {seed}\n{result.story}"


def test_a_run_repeats_exactly_from_its_seed():
    stories = [run_lifecycle(seed, story=True).story for seed in range(15)]

    assert [run_lifecycle(seed, story=True).story for seed in range(15)] == stories
    assert len(set(stories)) == 15


def test_the_shortcuts_of_a_long_search_change_no_story(monkeypatch):
    stories = [run_lifecycle(seed, story=True).story for seed in range(15)]

    shortcuts.take(monkeypatch.setattr)

    assert [run_lifecycle(seed, story=True).story for seed in range(15)] == stories


def test_sql_that_goes_directly_tells_the_same_stories_as_through_sqlalchemy(monkeypatch):
    stories = [run_lifecycle(seed, story=True).story for seed in range(15)]

    monkeypatch.setattr(DirectConnection, "_compiled", lambda *_: None)

    assert [run_lifecycle(seed, story=True).story for seed in range(15)] == stories


@pytest.mark.parametrize("flow", FLOWS)
def test_a_run_that_plays_its_parent_back_tells_the_story_of_one_that_does_not(flow):
    dice, plan = Random(flow), ()
    row = dice.randrange(len(pairwise_switches()))
    parent = without_faults(flow, row)

    for _ in range(2):
        plan = dice.choice([*next_faults(plan, parent.points, SEARCHES["pairs"][1])] or [plan])
        afresh, _ = run_plan(flow, plan, row, story=True)
        played_back, parent = run_plan(flow, plan, row, parent, story=True)
        assert played_back == afresh


def test_a_stored_value_that_is_changed_in_place_fails_the_run():
    async def script(world):
        await paid_order(world)
        await world.service.runtime.write(lambda tx: tx.payment(PAYMENT.id).metadata.update(a=1))

    assert "changed in place" in str(simulate(script).violations)


def test_every_pair_of_switch_settings_meets_in_some_row():
    assert set().union(*(pairs_in(vars(row)) for row in pairwise_switches())) == ALL_PAIRS


def test_a_resumed_search_keeps_its_failures_and_refuses_other_code(tmp_path, monkeypatch):
    file, failure = tmp_path / "progress", ["seed 7", "its story"]
    Progress(file, "random").add(range(200), Tally(runs=200, failures=[failure]))

    resumed = Progress(file, "random")

    assert (resumed.total.runs, resumed.total.failures) == (200, [failure])
    assert resumed.has(range(200)) and not resumed.has(range(200, 400))
    monkeypatch.setattr("tests.simulation.tallies.code_digest", lambda: "edited")
    with pytest.raises(ValueError, match="other code"):
        Progress(file, "random")
