from types import SimpleNamespace
from uuid import UUID

import pytest

from transcoder.domain.scaling import Load, TaskCounts, load_of


def counts(account=0, needs=(), max_running=None, **given):
    given = {"running": 0, "due": 0, "demanded": 0, "on_demand": 0} | given
    return TaskCounts(account_id=UUID(int=account), needs=needs, max_running=max_running, **given)


@pytest.mark.parametrize(
    ("given", "ready"),
    [
        ({"due": 9, "demanded": 3, "on_demand": 2}, 11),  # One of the demanded is also due.
        ({"max_running": 4, "running": 1, "due": 9}, 3),
        ({"max_running": 4, "running": 6, "due": 9}, 0),
        ({"max_running": 4, "running": 4, "due": 9, "demanded": 1}, 1),
        ({"max_running": 4, "running": 6, "demanded": 9, "on_demand": 9}, 2),
    ],
)
def test_viewers_may_go_past_an_accounts_limit_by_as_much_again(given, ready):
    assert load_of([counts(**given)], []).ready == ready


def test_a_limit_holds_over_all_of_an_accounts_needs_and_no_other_account():
    limited = [counts(needs=[name], max_running=3, running=1, due=5) for name in "ab"]
    assert load_of([*limited, counts(account=1, due=5)], []) == Load(2, 6, 0)


def workers(*offers, taking_work=True):
    return [SimpleNamespace(capabilities=list(offer), taking_work=taking_work) for offer in offers]


def test_one_worker_must_meet_all_of_a_tasks_needs():
    tasks = [counts(needs=["a", "b"], due=2)]
    assert load_of(tasks, workers("a", "b")) == Load(0, 0, 2)
    assert load_of(tasks, workers("a", "ab")) == Load(0, 2, 0)


@pytest.mark.parametrize("found_so_far", ["", "a"])
def test_a_worker_that_is_starting_does_not_lower_the_slots_wanted(found_so_far):
    starting = workers(found_so_far, taking_work=False)
    assert load_of([counts(needs=["a", "b"], due=50)], starting).slots_wanted == 50
