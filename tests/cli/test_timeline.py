import re
import webbrowser
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.cli import shop
from tests.cli.apps import straight
from tests.cli.browser import chromium
from tests.cli.commands import HOSTILE, at, does, is_plain
from tests.graphs import Asks, Boom, chain
from tests.operating.damage import replace_record

PAGE = Path("page.html")


class Rendered(HTMLParser):
    """The page once Chromium has run it. Any script error or refused request fails the test."""

    def __init__(self, link=""):
        super().__init__()
        self.elements, self.rows, self.texts = [], [], {}
        self._open = []
        self.feed(chromium(PAGE, "--dump-dom", link=link))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag not in ("meta", "input"):
            self._open.append(dict(attributes).get("id", tag))
        if tag == "tr" and "events" in self._open:
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, text):
        for name in self._open:
            self.texts[name] = f"{self.texts.get(name, '')} {text.strip()}".strip()
        if "td" in self._open:
            self.rows[-1][-1] = f"{self.rows[-1][-1]} {text.strip()}".strip()

    def having(self, name):
        return [found for _, found in self.elements if name in found.get("class", "").split()]


def test_it_shows_steps_nodes_times_changes_retries_and_pauses(yaab, file):
    yaab("view", *at(shop.fill(file)), "done", "-o", PAGE)
    page = Rendered()
    assert [" ".join(row[:2]) for row in page.rows] == [
        *["0 started", "1 ran", "2 ran", "2 paused", "3 resumed"],
        *["4 ran", "4 failed", "5 continued", "6 ran", "7 done"],
    ]
    took = r"[\d.]+ (µs|ms|s)"
    _, _, nodes, changes = page.rows[2]
    assert re.fullmatch(f"check_stock {took} check_fraud {took} quote {took}", nodes)
    assert "check_fraud retried 2 times" in changes
    assert "+ parcel Parcel(carrier='post', due=date(2027-03-05))" in changes
    assert "'Charge 129.90 EUR?'" in page.rows[3][3]
    assert re.fullmatch(f"waited {took}", page.rows[4][2])
    assert page.rows[4][3] == "✓ approve answered True"
    assert "ConnectionError: the bank does not answer" in page.rows[6][3]
    assert "~ parcel.carrier 'post' → 'express'" in page.rows[9][3]
    assert page.texts["totals"].endswith("Retries 2 Pauses 1 Failures 1")
    assert all("width: " in bar["style"] for bar in page.having("bar"))
    assert len([bar for bar in page.having("bar") if "retried" in bar["class"]]) == 1
    assert "'stage': 'shipped'" in page.texts["state"]

    assert not [found for _, found in page.elements if {"src", "href"} & found.keys()]
    assert not re.search(r"https?:|url\(|@import", PAGE.read_text())
    assert "default-src 'none'" in PAGE.read_text()
    assert [row[1] for row in Rendered("only=trouble").rows] == ["ran", "failed", "continued"]


def test_hostile_text_is_shown_as_text(yaab, file):
    def fail(state):
        raise Boom(HOSTILE)

    with file.open() as saver:
        app = chain(**{HOSTILE: Asks(HOSTILE), "__proto__": fail}).compile(saver, name=HOSTILE)
        app.invoke({HOSTILE: HOSTILE, "$script": "${data}"}, thread_id=HOSTILE)
        with pytest.raises(Boom):
            app.invoke(thread_id=HOSTILE, resume=HOSTILE)
    yaab("view", *at(file), HOSTILE, "-o", PAGE)
    page = Rendered()
    tags = [tag for tag, _ in page.elements]
    assert (tags.count("script"), tags.count("img")) == (2, 0)
    named = [page.texts[name] for name in ("title", "thread", "about", "waiting", "nodes", "state")]
    started, paused, _, ran, failed = page.rows
    for text in [*named, started[3], paused[2], paused[3], ran[2], ran[3], failed[3]]:
        assert "</script><img src=x onerror=console.log(1)><!--" in text
        assert is_plain(text)
    assert "'${data}'" in started[3]


def test_a_long_thread_is_shown_a_page_at_a_time_and_damage_is_named(yaab, file):
    with file.open() as saver:
        straight(500).compile(saver).invoke({"n": 0}, thread_id="t")
    replace_record(file, 501, b"junk")
    yaab("view", *at(file), "t", "-o", PAGE, code=1)
    page = Rendered("step=450")
    assert (page.texts["range"], page.rows[0][0]) == ("401\N{EN DASH}500 of 500", "400")
    assert len(page.having("chosen")) == 1
    assert page.texts["status"] == "damaged"
    assert "only the readable steps" in page.texts["waiting"]


def test_the_page_is_named_safely_and_replaces_only_a_page(yaab, file, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", lambda url: not opened.append(url))
    with file.open() as saver:
        saver.put("../a b", 0, {"n": 1})
    view = ["view", *at(file), "../a b"]
    assert yaab(*view).out == yaab(*view, "--open").out == "a_b.html\n"
    assert opened == [Path("a_b.html").resolve().as_uri()]
    assert yaab(*view, "-o", "-").out == Path("a_b.html").read_text()
    assert "is not a page" in yaab(*view, "-o", *file.arguments, code=1).err
    yaab("verify", *at(file))


def test_it_shows_waits_deadlines_messages_and_requests(yaab, file, desk):
    desk("submit", does("receive", "sleep"), "--thread=t")
    desk("worker", "--once")
    desk("send", "t", "mail", "--text=hi")
    desk("worker", "--once")
    desk("send", "t", HOSTILE, "--text", HOSTILE)
    desk("submit", '{"n": 1}', "--thread=t")
    yaab("view", *at(file), "t", "-o", PAGE)
    page = Rendered()
    queued, started, waiting, woke, _, _ = page.rows
    assert [row[1] for row in page.rows[3:]] == ["woke", "waiting", "queued"]
    assert (queued[1], started[2][:10], woke[2][:6]) == ("queued", "queued for", "waited")
    assert "serve waits for a message on 'mail' until 20" in waiting[3]
    assert woke[3] == "✓ serve received 'hi' on 'mail'"
    assert page.texts["status"] == "waiting"
    for words in "serve sleeps until 20", "inputs: {'n': 1}", "<img src=x":
        assert words in page.texts["waiting"]
    assert is_plain(page.texts["waiting"])
