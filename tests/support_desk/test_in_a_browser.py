"""Two servers share a SQLite file, and each has a tab open. First one is killed, then the other."""

import json

import pytest

from tests.support_desk.browser import browser
from tests.support_desk.servers import Desk, mock_model
from tests.waiting import until

pytestmark = pytest.mark.slow

ODD = "<img src=x onerror=alert(1)> </li>&amp; \"'{x}%s שלום 🙂"

#: Notes each text that the reply in progress has ever had.
RECORD_DRAFTS = """{
  const draft = document.querySelector("#draft");
  window.drafts = [];
  new MutationObserver(() => drafts.push(draft.textContent)).observe(draft, { childList: true });
}"""


def test_a_customer_and_a_manager_lose_nothing_to_two_kills(tmp_path):
    with (
        mock_model() as model,
        browser() as chromium,
        Desk(tmp_path, **model.environment) as first,
        Desk(tmp_path, **model.environment) as second,
    ):
        one = chromium.open(first.start().url)
        assert "no login" in one.run("document.body.textContent")

        # A double click, a second message and a reload, all in the middle of a reply.
        one.say(ODD, clicks=2)
        reply = model.asked(ODD).say("<b>One ", "two\n\ndata: ")
        one.shows("#draft", "<b>One two\n\ndata: ")
        one.say("refund 20")
        one.reload()
        reply.say("three ")
        two = chromium.open(second.start(bank_seconds=3600).url)
        for tab in one, two:
            tab.shows(
                "#messages li, #draft, #queued li", ODD, "<b>One two\n\ndata: three ", "refund 20"
            )
        assert one.run("document.querySelectorAll('main img, main b').length") == 0

        # The other server takes the reply over, and its text replaces that of the first attempt.
        two.run(RECORD_DRAFTS)
        first.kill()
        one.shows("#status", "Reconnecting…")
        reply = model.asked(ODD).say("Uno ", "dos ")
        two.shows("#draft", "Uno dos ")
        reply.say("tres").end()
        model.asked("refund 20").say("Sorry.").ask_for_refund(20).end()
        chat = [
            ODD,
            "Uno dos tres",
            "refund 20",
            "Sorry.",
            "I have asked a manager to refund 20 EUR.",
        ]
        two.shows("#messages li, #draft, #queued li", *chat, "")
        replies = "<b>One two\n\ndata: three ", "Uno dos tres", "Sorry."
        for draft in two.run("drafts"):
            assert any(reply.startswith(draft) for reply in replies), draft

        # The second server dies when the bank has paid and not yet said so. The webhook is early.
        two.shows("#inbox button", "Approve", "Reject")
        two.click("#inbox .main", times=2)
        two.shows("#problem, #inbox li, #latest small", "", "being paid")
        until(second.payments)
        first.start(bank_seconds=0)
        one.shows("#messages li, #latest small", *chat, "being paid")  # It has reconnected.
        one.run("problem.textContent = 'not sent yet'")
        one.click("#latest button", times=2)
        one.shows("#problem", "")
        second.kill()
        one.shows("#latest small", "paid")
        [payment] = first.payments()
        assert payment.endswith("-20-EUR")

        # Stop hangs up on the model, and drops the queued message.
        one.say("go on")
        reply = model.asked("go on").say("And ")
        one.say("never mind")
        one.shows("#draft, #queued li", "And ", "never mind")
        one.click("#stop", times=2)
        one.shows("#draft, #queued li, #status", "And ", "Stopped.")
        until(reply.is_over)

        # Erasing in the middle of a reply.
        one.say("planted words")
        reply = model.asked("planted words").say("planted reply")
        one.shows("#draft", "planted reply")
        one.run("window.confirm = () => true")
        one.click("#erase", times=2)
        one.shows("li, #draft, #status, #problem", "", "", "")
        until(reply.is_over)
        for path in tmp_path.glob("support_desk.db*"):
            until(lambda path=path: b"planted" not in path.read_bytes())

        assert model.requests.empty()
        assert not chromium.errors, json.dumps(chromium.errors)
        assert "Traceback" not in first.log() + second.log()
