"""Schedules, with the clock moved."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from tests.background.helpers import let_pass
from tests.graphs import noop
from tests.limits.helpers import line
from tests.processes import run_python
from tests.stores import Keeper
from tests.waiting import until
from yaab._worker.cron import Cron
from yaab.exceptions import InvalidArgumentError, InvalidUpdateError
from yaab.graph import MemorySaver, StateGraph

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


class Clockwork:
    """A graph that notes its ticks, on a clock that starts at `start`."""

    def __init__(self, saver, start="2100-01-01T00:00:10Z"):
        self.ticks = []
        self.app = line(work=self._note).compile(saver, name="job")
        self.now = datetime.fromisoformat(start)
        let_pass(self.app, self.now - datetime.now(UTC))

    def _note(self, state, ctx):
        self.ticks.append((ctx.thread_id[-15:-4], state.get("n")))

    def let_pass(self, time):
        self.now += time
        let_pass(self.app, time)

    def settle(self):
        until(lambda: all(each.next_at > self.now for each in self.app.schedules()))
        until(lambda: {t.status for t in self.app.runtime.storage.threads()} <= {"done"})


def test_each_tick_starts_once_until_it_is_unscheduled(saver):
    clock = Clockwork(saver)
    app = clock.app
    with app.worker(), app.worker():
        app.schedule("hourly", "0 * * * *", {"n": 1})
        for _ in range(3):
            clock.let_pass(HOUR)
            clock.settle()
        assert (app.unschedule("hourly"), app.unschedule("hourly")) == (True, False)
        assert app.schedules() == []
        clock.let_pass(HOUR)
    assert clock.ticks == [(f"01-01T0{hour}:00", 1) for hour in (1, 2, 3)]


@pytest.mark.parametrize(
    ("cron", "n", "tick"),
    [
        ("0 * * * *", 1, "01-01T05:00"),
        ("0 * * * *", 2, "01-01T05:00"),
        ("@yearly", 1, "01-01T01:00"),
    ],
)
def test_after_downtime_one_tick_is_caught_up_whatever_is_scheduled_at_the_start(cron, n, tick):
    clock = Clockwork(MemorySaver())
    clock.app.schedule("s", "0 * * * *", {"n": 1})
    clock.let_pass(5 * HOUR + 30 * MINUTE)
    clock.app.schedule("s", cron, {"n": n})
    with clock.app.worker():
        clock.settle()
    assert clock.ticks == [(tick, n)]


def test_scheduling_the_same_again_writes_nothing(saver, monkeypatch):
    app = line(work=noop).compile(saver, name="job")
    app.schedule("s", "0 9 * * *", {"n": 1}, tz="Asia/Tokyo")
    monkeypatch.setattr(saver.storage.cells, "swap", None)
    app.schedule("s", "0  9 * * *", {"n": 1}, tz="Asia/Tokyo")
    [listed] = app.schedules()
    assert (listed.name, listed.cron, listed.tz) == ("s", "0 9 * * *", "Asia/Tokyo")
    assert (listed.next_at.hour, listed.next_at.tzinfo) == (0, UTC)
    assert line(work=noop).compile(saver, name="other").schedules() == []


def test_async_forms_and_advance_clock():
    saver, ticks = MemorySaver(), []
    app = line(work=lambda state: ticks.append(state)).compile(saver, name="job")

    async def main():
        await app.aschedule("s", "@yearly")
        async with app.worker():
            saver.advance_clock(timedelta(days=366))
            await asyncio.to_thread(until, lambda: ticks)
        return [each.name for each in await app.aschedules()], await app.aunschedule("s")

    assert asyncio.run(main()) == (["s"], True)
    assert ticks == [{"log": None}]


# In New York, 2027-03-14 has no 02:30, and 2027-11-07 has two 01:30s, at 05:30 and 06:30 UTC.
@pytest.mark.parametrize(
    ("cron", "start", "hours", "ticks"),
    [
        ("30 2 * * *", "03-13T00:00", 60, ["03-13T07:30", "03-14T07:00", "03-15T06:30"]),
        ("0,30 2 * * *", "03-14T00:00", 12, ["03-14T07:00"]),
        ("30 1 * * *", "11-06T00:00", 60, ["11-06T05:30", "11-07T05:30", "11-08T06:30"]),
        ("30 * * * *", "03-14T06:00", 2, ["03-14T06:30", "03-14T07:30"]),
        ("30 * * * *", "11-07T05:00", 3, ["11-07T05:30", "11-07T06:30", "11-07T07:30"]),
    ],
)
def test_daylight_saving(cron, start, hours, ticks):
    cron, began = Cron(cron, "America/New_York"), datetime.fromisoformat(f"2027-{start}Z")
    times = [int((began + 10 * MINUTE * n).timestamp() * 1000) for n in range(6 * hours)]
    found = sorted({tick for tick in map(cron.after, times) if tick <= times[-1]})
    assert [f"{datetime.fromtimestamp(tick / 1000, UTC):%m-%dT%H:%M}" for tick in found] == ticks
    for now in filter(found[0].__le__, times):
        assert cron.last(found[0], now) == max(tick for tick in found if tick <= now)


def test_a_poll_reads_only_the_schedules_that_are_about_to_tick(monkeypatch):
    clock, sizes = Clockwork(MemorySaver()), []
    cells = clock.app.runtime.storage.cells
    for number in range(250):
        clock.app.schedule(str(number), "@hourly")

    def scan(*arguments, real=cells.scan):
        sizes.append(len(found := real(*arguments)))
        return found

    monkeypatch.setattr(cells, "scan", scan)
    with clock.app.worker():
        until(lambda: sizes)
        assert set(sizes) == {0}
        clock.let_pass(HOUR)
        until(lambda: len(clock.ticks) == 250)


class Counted(BaseModel):
    n: int


def test_a_tick_that_one_worker_cannot_start_is_kept_for_another(caplog):
    saver = MemorySaver()
    clock = Clockwork(saver)
    strict = StateGraph(Counted).add_node("work", noop).set_entry_point("work")
    strict = strict.compile(saver, name="job")
    with pytest.raises(InvalidUpdateError):
        strict.schedule("s", "@hourly", {"n": "many"})
    clock.app.schedule("s", "@hourly", {"n": "many"})
    clock.let_pass(HOUR)
    with strict.worker():
        until(lambda: "cannot start schedule 's'" in caplog.text)
    clock.let_pass(MINUTE)
    with clock.app.worker():
        clock.settle()
    assert clock.ticks == [("01-01T01:00", "many")]


@pytest.mark.parametrize(
    ("name", "cron", "tz", "words"),
    [
        ("s", "61 * * * *", "UTC", r"is invalid \(bad minute\)"),
        ("s", "* * *", "UTC", "wrong number of fields"),
        ("s", "0 0 30 2 *", "UTC", "bad day-of-month"),
        ("s", "0 0 */31 2 MON#5", "UTC", "never ticks"),
        ("s", 5, "UTC", "cron is a str"),
        ("s", "@daily", "Mars/Olympus", "name of a time zone"),
        ("s", "@daily", "../x", "name of a time zone"),
        ("s", "@daily", "Europe", "name of a time zone"),
        ("s", "@daily", None, "name of a time zone"),
        ("", "@daily", "UTC", "name of a schedule"),
    ],
)
def test_bad_input_is_refused_and_the_old_schedule_stays(name, cron, tz, words):
    app = line(work=noop).compile(name="job")
    app.schedule("s", "@weekly")
    with pytest.raises(InvalidArgumentError, match=words):
        app.schedule(name, cron, tz=tz)
    assert [each.cron for each in app.schedules()] == ["@weekly"]


def test_it_needs_a_name_and_a_saver():
    with pytest.raises(InvalidArgumentError, match=r"compile\(name=\)"):
        line(work=noop).compile().schedule("s", "@daily")
    with pytest.raises(InvalidArgumentError, match="one of the savers"):
        line(work=noop).compile(Keeper(), name="job").schedule("s", "@daily")


@pytest.mark.slow
def test_a_worker_with_no_schedule_does_not_import_the_parser():
    code = """
import sys
from yaab.graph import StateGraph
app = StateGraph().add_node("a", lambda state: None).set_entry_point("a").compile(name="job")
app.invoke({})
print([name for name in sys.modules if "shar" in name and "yaab" in name])
with app.worker():
    app.submit({}).result()
print("cronsim" in sys.modules)
"""
    assert run_python(code).split() == ["[]", "False"]
