"""`prune`, `delete` and `verify`."""

from pathlib import Path

import pytest

from tests.cli import shop
from tests.cli.apps import straight
from tests.cli.commands import at
from tests.graphs import Gate, chain
from tests.operating.damage import replace_record
from tests.upstream.dumps import DUMPS, restore, write_rows
from yaab._layout import is_full
from yaab.exceptions import ThreadBusyError


@pytest.fixture
def ids(yaab):
    return lambda place: [row["thread_id"] for row in yaab("threads", *at(place), "--json").json]


@pytest.fixture
def steps(yaab):
    def of(place, thread_id, code=0):
        events = yaab("history", *at(place), thread_id, "--json", code=code).json
        return sorted({event["step"] for event in events})

    return of


def count_to(limit, place):
    """The frames of the thread "t". Step n is record n + 1."""
    with place.open() as saver:
        straight(limit).compile(saver).invoke({"n": 0}, thread_id="t")
        return saver.storage.read_whole("t")[0]


def flipped(frame):
    return frame[:-9] + bytes([frame[-9] ^ 1]) + frame[-8:]


def test_pruning_by_age_spares_what_waits(yaab, orders, ids):
    def prune(*options):
        return yaab("prune", *at(orders), *options, "--json").json["deleted"]

    assert prune("--older-than=1h") == prune("--older-than=2001-01-31") == []
    assert prune("--older-than=2999-01-01T00:00+01:00", "--dry-run") == ["done", "failed"]
    assert ids(orders) == ["done", "failed", "paused"]
    assert prune("failed", "paused", "--older-than=0s") == ["failed"]
    assert prune("--older-than=0s") == ["done"]
    assert ids(orders) == ["paused"]


def test_pruning_steps_keeps_the_last(yaab, orders, steps):
    plan = yaab("prune", *at(orders), "--keep-last=3", "--dry-run").out
    assert plan == "would trim 'done'\nwould trim 'failed'\nwould trim 2 threads\n"
    assert yaab("prune", *at(orders), "--keep-last=3", "--older-than=1d").out.startswith(
        "trimmed 0"
    )
    assert steps(orders, "done") == [*range(8)]
    assert yaab("prune", *at(orders), "--keep-last=3").out == "trimmed 2 threads\n"
    assert steps(orders, "done") == [5, 6, 7]
    assert yaab("history", *at(orders), "done", "--json").json[0]["event"] == "saved"
    assert "no step 4" in yaab("show", *at(orders), "done", "--step=4", code=1).err
    yaab("verify", *at(orders))


@pytest.mark.parametrize(
    "options", [[], ["--older-than=30"], ["--older-than=20260131"], ["--keep-last=0"]]
)
def test_a_prune_that_could_be_a_slip_is_refused(yaab, file, ids, options):
    yaab("prune", *at(shop.fill(file)), *options, code=2)
    assert len(ids(file)) == 3


def test_delete_removes_all_that_are_named_or_none(yaab, orders, ids):
    yaab("delete", *at(orders), "done", "dnoe", code=1)
    assert len(ids(orders)) == 3
    deleted = yaab("delete", *at(orders), "done", "paused", "done", "--json").json
    assert deleted == {"deleted": ["done", "paused"]}
    assert ids(orders) == ["failed"]


def test_deleting_a_running_thread_takes_force(yaab, place, ids):
    gate = Gate()
    with place.open() as saver:
        with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="t") as run:
            assert "--force" in yaab("delete", *at(place), "t", code=1).err
            yaab("delete", *at(place), "t", "--force")
        assert isinstance(run.exception(), ThreadBusyError)
    assert ids(place) == []


@pytest.mark.parametrize("harm", [flipped, lambda frame: frame[:7], lambda frame: None])
@pytest.mark.parametrize("step", [3, 5])
def test_damage_is_reported_and_the_steps_before_it_stay_readable(yaab, place, steps, harm, step):
    frames = count_to(5, place)
    replace_record(shop.fill(place), step + 1, harm(frames[step]))
    report = yaab("verify", *at(place), "--json", code=1).json
    [damaged] = report["damaged"]
    assert (report["threads"], damaged["thread_id"]) == (4, "t")
    assert damaged["readable_steps"] == [[0, step - 1]]
    assert damaged["problems"][0].startswith(f"after step {step - 1}: ")
    shown = yaab("show", *at(place), "t", "--step", step - 1, "--json").json
    assert shown["state"]["n"] == step - 1
    assert "yaab verify" in yaab("show", *at(place), "t", code=1).err
    assert steps(place, "t", code=1) == [*range(step)]
    yaab("verify", *at(place), "done")


def test_old_damage_is_found_and_a_later_full_record_is_readable_again(yaab, place, steps):
    frames = count_to(400, place)
    again = next(step for step in range(4, 400) if is_full(frames[step]))
    replace_record(place, 4, flipped(frames[3]))
    assert yaab("show", *at(place), "t", "--json").json["state"]["n"] == 400
    assert f"readable steps: 0-2, {again}-400" in yaab("verify", *at(place), code=1).out
    assert yaab("show", *at(place), "t", "--step", again, "--json").json["state"]["n"] == again
    assert steps(place, "t", code=1) == [0, 1, 2, *range(again, 401)]
    after_the_gap = yaab("history", *at(place), "t", "--json", code=1).json[3]
    assert (after_the_gap["event"], after_the_gap["tasks"]) == ("saved", [])


def test_a_thread_with_nothing_readable_is_skipped_by_prune_and_can_be_deleted(yaab, place, ids):
    replace_record(place, 1, flipped(count_to(3, place)[0]))
    assert "readable steps: none" in yaab("verify", *at(shop.fill(place)), code=1).out
    assert yaab("history", *at(place), "t", code=1).out == ""
    report = yaab("prune", *at(place), "--older-than=0s", "--json", code=1).json
    assert (report["deleted"], report["skipped"][0]["thread_id"]) == (["done", "failed"], "t")
    yaab("delete", *at(place), "t")
    assert ids(place) == ["paused"]


def test_a_broken_row_of_upstreams_is_found(yaab, file):
    restore(file, DUMPS["upstream"])
    write_rows(file, [("done", 1, b"{broken"), ("paused", 1, b"{broken")])
    damaged = yaab("verify", *at(file), "--json", code=1).json["damaged"]
    assert [entry["thread_id"] for entry in damaged] == ["done", "paused"]


def test_a_file_that_was_cut_short_fails(yaab, file):
    count_to(400, file)
    path = Path(*file.arguments)
    path.write_bytes(path.read_bytes()[:-8192])
    assert "malformed" in yaab("verify", path, code=1).err
