"""`submit`, `send`, `cancel`, `follow` and `schedules`, and `worker` for a graph with a name."""

import io
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.cli import desk as desk_module
from tests.cli.commands import HOSTILE, at, does, finish, is_plain, started
from tests.cli.desk import DESK
from tests.waiting import until

NAMED = ("--name=desk", "--store")


def lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def ran(desk, *options, code=0):
    reports = lines(desk("worker", "--once", "--json", *options, code=code))
    return [(report["thread_id"], report["status"]) for report in reports]


def test_a_run_is_submitted_messaged_answered_and_followed(on_desk, place):
    desk = on_desk(place)
    submit = ["submit", does("receive", "ask"), "--key=k"]
    thread = desk(*submit).out.strip()
    assert desk(*submit, "--json").json == {"thread_id": thread}
    assert ran(desk) == [(thread, "waiting")]
    send = ["send", thread, "mail", '{"n": 1}', "--key=m", "--json"]
    assert [desk(*send).json["sent"] for _ in range(2)] == [True, False]
    assert f"ran '{thread}': paused" in desk("worker", "--once").out

    [question] = desk(*submit, "--wait", "--json", code=3).json["interrupts"]
    *_, asked, paused = lines(desk("follow", thread, "--json", code=3))
    assert (asked["data"], paused["data"]["status"]) == (question, "paused")
    answer = ["submit", "--thread", thread, "--text=yes", "--key=a"]
    desk(*answer)
    assert ran(desk) == [(thread, "done")]
    assert "log: [{'n': 1}, 'yes']" in desk(*answer, "--wait").out
    rest = lines(desk("follow", thread, "--json", "--after", paused["cursor"], "--kinds=update"))
    assert [event["data"] for event in rest] == [{"log": [{"n": 1}, "yes"]}]


def test_the_options_of_submit_reach_the_request(yaab, desk, file, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(does("sleep")))
    desk("submit", "-", "--thread=low", "--priority=-1")
    desk("submit", "{}", "--thread=high", "--priority=5")
    limit = '--limit={"name": "acme", "concurrency": 1}'
    desk("submit", "{}", "--thread=late", "--delay=2100-01-01T01:00+01:00", limit)
    assert ran(desk, "--concurrency=1") == [("high", "done"), ("low", "waiting")]
    [request] = yaab("show", *at(file), "late", "--json").json["requests"]
    assert (request["due_at"], request["limit"]) == ("2100-01-01T00:00:00+00:00", "acme")
    assert "is waiting" in desk("submit", "{}", "--thread=low", "--if-busy=reject", code=1).err
    desk("submit", "{}", "--thread=low", "--if-busy=interrupt")
    assert ran(desk) == [("low", "done")]


def test_a_wait_ends_with_the_code_of_its_outcome(desk):
    def wait(thread, code):
        submit = ["submit", does("fail"), "--key=k", "--thread", thread]
        return desk(*submit, "--wait-for=0", code=code).err

    assert "needs a worker" in wait("failing", 4)
    wait("dropped", 4)
    assert desk("cancel", "dropped").out == "thread 'dropped' is cancelled\n"
    assert ran(desk, code=1) == [("failing", "failed")]
    assert "was cancelled" in wait("dropped", 1)
    for failure in wait("failing", 1), desk("follow", "failing", code=1).err:
        assert "Boom: no redis://:***@cache" in failure
        assert "Traceback" not in failure


def test_events_and_results_are_masked_and_stay_text(desk):
    submit = ["submit", does("emit"), "--key=k", "--thread", HOSTILE]
    printed = [desk(*submit), desk("worker", "--once")]
    for options in [], ["--json"]:
        printed += [desk("follow", HOSTILE, *options), desk(*submit, "--wait", *options)]
        assert all("Card" in outcome.out for outcome in printed[-2:])
    for _, out, err in printed:
        assert is_plain(out + err)
        assert "hunter2" not in out


def test_schedules_are_listed(desk, file):
    assert desk("schedules", "--json").json == []
    with file.open() as saver:
        app = desk_module.graph.compile(saver, name="desk")
        app.schedule("digest", "0 9 * * *", tz="Asia/Tokyo")
    [found] = desk("schedules", "--json").json
    assert found.pop("next_at").endswith("T00:00:00+00:00")
    assert found == {"name": "digest", "cron": "0 9 * * *", "tz": "Asia/Tokyo"}


@pytest.mark.parametrize(
    ("arguments", "code", "reason"),
    [
        ("submit [1]", 2, "a JSON object"),
        ("submit --answer=1", 2, "needs --thread"),
        ("submit --thread=typo", 1, "no thread 'typo'"),
        ("submit --thread=t --answer=1", 1, "is queued, so it has no question"),
        ("submit {} --delay=2030-01-01T09:00", 2, "with its offset"),
        ("submit {} --delay=-5", 2, "a duration"),
        ("submit {} --priority=5000", 2, "from -1000 to 1000"),
        ('submit {} --limit={"concurrency":1}', 2, 'has a "name"'),
        ('submit {} --limit={"name":"a"}', 2, "needs concurrency"),
        ("send t mail", 2, "either JSON or --text"),
        ("send t mail hello", 2, "use --text"),
        ("send typo mail 1", 1, "unknown"),
        ("cancel typo", 1, "no thread 'typo'"),
        ("follow typo", 1, "no thread 'typo'"),
        ("follow t --after=junk", 2, "cursor"),
        ("follow t --kinds=tokens", 2, "unknown kind"),
        ("resume t", 1, "`yaab worker` runs its requests"),
    ],
)
def test_bad_input_is_explained_and_stores_nothing(yaab, desk, file, arguments, code, reason):
    desk("submit", "{}", "--thread=t")
    before = yaab("threads", *at(file), "--waits").out
    assert reason in desk(*arguments.split(), code=code).err
    assert yaab("threads", *at(file), "--waits").out == before


def test_a_graph_needs_a_name_and_keeps_the_one_it_has(yaab, file):
    file.open().close()
    for command in ["submit"], ["schedules"], ["follow", "t"], ["worker", "--concurrency=2"]:
        assert "--name" in yaab(command[0], DESK, *command[1:], "--store", *at(file), code=2).err
    renamed = ["tests.cli.desk:named", "--name=other", "--store", *at(file)]
    assert "the name 'desk'" in yaab("submit", *renamed, code=2).err


def test_resume_wakes_a_thread_only_if_its_wait_is_over(desk):
    desk("submit", does("receive"), "--thread=t")
    desk("submit", "{}", "--thread=never run")
    desk("cancel", "never run")
    ran(desk)
    assert "serve waits for a message on 'mail' until" in desk("resume", "t", code=3).out
    assert "is waiting, so it has no question" in desk("resume", "t", "--answer=1", code=1).err
    desk("send", "t", "mail", "--text=hi")
    assert desk("resume", "t", "--json").json["state"]["log"] == ["hi"]
    assert "has had no run" in desk("resume", "never run", code=1).err


@pytest.mark.parametrize(
    ("name", "given", "entries"),
    [
        ("sync_deps", "sync", 1),
        ("async_deps", [True, "acme"], 1),
        ("gives_nothing", "itself", 1),
        ("plain_function", "called by the node", 0),
    ],
)
def test_deps_are_entered_once(yaab, desk, file, name, given, entries):
    deps = f"--deps=tests.cli.desk:{name}"
    desk("submit", does("use deps"), "--thread=a")
    desk("submit", does("use deps", "ask"), "--thread=b")
    assert desk("worker", "--once", deps).err == "entered\nleft\n" * entries
    assert yaab("show", *at(file), "a", "--json").json["state"]["log"] == [given]
    resumed = desk("resume", "b", "--answer=1", "--json", deps)
    assert (resumed.json["state"]["log"], resumed.err) == ([given, 1], "entered\nleft\n" * entries)


@pytest.mark.parametrize(
    ("name", "error"), [("broken_deps", "no database"), ("deps_that_die", "died")]
)
def test_deps_that_fail_end_the_worker(desk, name, error):
    assert error in desk("worker", f"--deps=tests.cli.desk:{name}", code=1).err


def test_a_worker_without_deps_leaves_a_run_that_had_them(desk, caplog):
    desk("submit", does("receive"), "--thread=t")
    ran(desk, "--deps=tests.cli.desk:sync_deps")
    desk("send", "t", "mail", "1")
    assert ran(desk, code=1) == []
    assert "it was started with deps" in caplog.text


def test_a_worker_runs_many_heeds_a_cancel_and_hands_the_rest_over(yaab, desk, file):
    options = ["--grace=0", "--deps=tests.cli.desk:async_deps"]
    with started("worker", DESK, *options, *NAMED, *at(file)) as worker:
        for thread in "a", "b":
            desk("submit", does("hang"), "--thread", thread)
            until(Path(f"{thread}.reached").exists)
        desk("cancel", "a")
        assert worker.stdout.readline().endswith("ran 'a': cancelled\n")
        worker.terminate()
        outcome = finish(worker)
    assert (outcome.code, outcome.err.splitlines()[-1]) == (0, "left")
    assert [row["status"] for row in yaab("threads", *at(file), "--json").json] == [
        "cancelled",
        "abandoned",
    ]


def test_a_second_signal_ends_a_worker_whose_node_cannot_be_stopped(yaab, file):
    file.open().close()
    graph = ["tests.cli.apps:held", *NAMED, *at(file)]
    yaab("submit", *graph, "--thread=t", "{}")
    with started("worker", *graph, "--grace=1h") as worker:
        until(Path("t.reached").exists)
        worker.terminate()
        assert any("stopping after" in line for line in worker.stderr)
        worker.terminate()
        assert finish(worker).code == -signal.SIGTERM
    Path("open").touch()
    assert "recovered 't': done" in yaab("worker", *graph, "--once").out


def test_a_worker_whose_output_is_closed_ends_quietly(desk, file):
    desk("submit", "{}")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe, started("worker", DESK, *NAMED, *at(file), stdout=pipe) as worker:
        outcome = finish(worker)
    assert (outcome.code, len(outcome.err.splitlines())) == (141, 1)
