import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import pytest

from tests.postgres.servers import dsn_of, sql
from tests.processes import run_python
from tests.support_desk.servers import EXAMPLE, Desk, mock_model
from tests.waiting import PATIENCE, until
from yaab.exceptions import EncryptionError
from yaab.graph import open_saver

pytestmark = pytest.mark.slow

JSON = "application/json"


class Client:
    def __init__(self, http):
        self.http, self.heard = http, []

    def say(self, customer, message_id, text):
        body = json.dumps({"text": text})  # httpx cannot encode half a surrogate pair.
        path, headers = f"/customers/{customer}/messages/{message_id}", {"Content-Type": JSON}
        return self.http.put(path, content=body, headers=headers).status_code

    def webhook(self, refund, event="event-1"):
        body = {"event": event, "refund": refund, "outcome": "settled"}
        return self.http.post("/webhooks/bank", json=body).json()["is_new"]

    @contextmanager
    def stream(self, path):
        """Gives a function that waits for the next event whose data passes a check."""
        with self.http.stream("GET", path) as response:
            lines = response.iter_lines()

            def wait_for(check):
                for line in lines:
                    self.heard.append(line)
                    if line.startswith("data: ") and check(data := json.loads(line[6:])):
                        return data
                pytest.fail("the stream has ended")

            yield wait_for


@contextmanager
def client_of(desk):
    import httpx

    with httpx.Client(base_url=desk.url, timeout=PATIENCE, trust_env=False) as http:
        yield Client(http)


def is_(status):
    return lambda data: isinstance(data, dict) and data["status"] == status


def has_begun(data):
    return isinstance(data, str) or data["status"] == "done"


def texts(chat):
    return [message["content"] for message in chat["messages"]]


def refunds_are(*statuses):
    return lambda data: sorted(each.get("status", "") for each in data["latest"]) == [*statuses]


def test_on_postgres_with_keys_and_a_remote_model(tmp_path, postgres_server):
    with ExitStack() as stack:
        model = stack.enter_context(mock_model())
        database = f"desk_{uuid4().hex}"
        sql(postgres_server.dsn, f"CREATE DATABASE {database}")
        dsn = dsn_of(postgres_server.port, user="postgres:planted-password", database=database)
        settings = {"DESK_STORE": dsn, "YAAB_KEYS": os.urandom(32).hex()}
        desk = stack.enter_context(Desk(tmp_path, **settings, **model.environment))
        client = stack.enter_context(client_of(desk.start(bank_seconds=0)))
        chat = stack.enter_context(client.stream("/customers/customer-1/chat"))
        refunds = stack.enter_context(client.stream("/refunds"))

        # The same message eight times at once. The model's first attempt breaks off.
        odd = "nul \0 \r\n\ndata: x \u2028 🙂"
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda _: client.say("customer-1", "m1", odd), range(8))) == {202}
        reply = model.asked(odd).say("Void")
        chat(lambda data: data == "Void")
        reply.fail("server_error", f"your key is {model.KEY}")
        model.asked(odd).say("Fine.").ask_for_refund(20).end()
        done = [odd, "Fine.", "I have asked a manager to refund 20 EUR."]
        assert texts(chat(is_("done"))) == done

        # A reply that fails for good does not end the chat.
        client.say("customer-1", "m2", "again")
        model.asked("again").fail("invalid_api_key", f"your key is {model.KEY}")
        chat(is_("failed"))
        client.say("customer-10", "m1", "me too")
        model.asked("me too").ask_for_refund(30).end()
        inbox = refunds(lambda data: len(data["inbox"]) == 2)["inbox"]
        mine, other = sorted(inbox, key=lambda question: question["value"]["euros"])

        # The webhook comes early. Both it and the approval come twice.
        assert [client.webhook(mine["thread_id"]) for _ in range(2)] == [True, False]
        path = f"/refunds/{mine['thread_id']}/answers/{mine['id']}"
        with ThreadPoolExecutor(2) as pool:
            replies = pool.map(lambda _: client.http.put(path, json={"ok": True}), range(2))
            assert [reply.status_code for reply in replies] == [202, 202]
        assert client.http.put(path, json={"ok": False}).status_code == 409
        refunds(refunds_are("paid", "with a manager"))
        assert not client.webhook(mine["thread_id"], "event-2")

        assert client.http.delete("/customers/customer-1").json() == {"threads": 2}
        assert texts(chat(is_(""))) == []
        assert refunds(refunds_are("with a manager"))["inbox"] == [other]
        assert not client.webhook(mine["thread_id"], "event-3")
        assert client.http.put(path, json={"ok": True}).status_code == 409
        assert client.http.delete("/customers/customer-1/reply").status_code == 200

        with open_saver(dsn) as without_keys, pytest.raises(EncryptionError):
            without_keys.get("chat-customer-10")
        assert len(desk.payments()) == 1
        assert model.requests.empty()
        for secret in model.KEY, settings["YAAB_KEYS"], "planted-password":
            assert secret not in desk.log() + "".join(client.heard)
        assert "Traceback" not in desk.log()


def test_the_plain_command_refuses_bad_requests_and_stops_with_streams_open(tmp_path):
    with Desk(tmp_path) as desk, client_of(desk.start()) as client:
        assert "no login" in desk.log()
        assert "http" not in client.http.get("/").text.replace("http-equiv", "")
        assert client.http.get("/", headers={"Host": "example.org"}).status_code == 400
        for customer, text in ("a b", "hi"), ("a", ""), ("a", "x" * 4001), ("a", "\ud800"):
            assert client.say(customer, "m", text) == 422

        client.say("customer-1", "m1", "Refund 20, please")
        with client.stream("/customers/customer-1/chat") as chat:
            chat(has_begun)  # It hangs up, and the reply goes on.
        with client.stream("/customers/customer-1/chat") as chat, client.stream("/refunds"):
            chat(has_begun)
            desk.process.send_signal(signal.SIGTERM)
            desk.process.wait(PATIENCE)
        assert "Application shutdown complete" in desk.log()
        assert "Traceback" not in desk.log()

        desk.start()
        with client.stream("/customers/customer-1/chat") as chat:
            assert texts(chat(is_("done")))[2:] == ["I have asked a manager to refund 20 EUR."]
        with client.stream("/refunds") as refunds:
            assert len(refunds(lambda data: data["inbox"])["latest"]) == 1
            desk.process.send_signal(signal.SIGINT)
            until(lambda: desk.process.poll() is not None)
        assert "Traceback" not in desk.log()


DEADLINES = f"""
import sys
sys.path.insert(0, {str(EXAMPLE)!r})
from graphs import DAY, refunds, saver
from tests.waiting import until

with refunds.worker():
    run = refunds.submit({{"customer": "customer-1", "euros": 5}})
    run.result()
    [first] = saver.questions()
    saver.advance_clock(1.01 * DAY)
    until(lambda: any("is_reminder" in each.value for each in saver.questions()))
    [again] = saver.questions()
    print(first.value, again.id == first.id, round((again.deadline - first.asked_at) / DAY))
    saver.advance_clock(2.01 * DAY)
    until(lambda: refunds.get_state(run.thread_id).status == "done")
    print(run.result().state["status"], saver.questions())
"""


def test_a_refund_has_a_reminder_after_a_day_and_is_rejected_after_three():
    printed = run_python(DEADLINES, DESK_STORE="memory:")
    assert printed == "{'customer': 'customer-1', 'euros': 5} True 3\nrejected []\n"
