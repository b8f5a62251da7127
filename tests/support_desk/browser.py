"""Drives headless Chromium through its DevTools protocol, over a pair of pipes."""

import json
import os
import select
import subprocess
import tempfile
import time
from contextlib import contextmanager

from tests.cli.browser import command_for
from tests.waiting import PATIENCE


class Browser:
    def __init__(self, process):
        self._process, self._buffer, self._count = process, b"", 0
        #: The scripts' uncaught errors, and what the page's policy has refused.
        self.errors = []

    def call(self, method, session=None, **parameters):
        self._count += 1
        request = {"id": self._count, "method": method, "params": parameters}
        request |= {"sessionId": session} if session else {}
        os.write(self._process.stdin.fileno(), json.dumps(request).encode() + b"\0")
        while (reply := self._next_message()).get("id") != request["id"]:
            details = reply.get("params", {})
            if (
                "exceptionDetails" in details
                or details.get("entry", {}).get("source") == "security"
            ):
                self.errors.append(details)
        return reply

    def open(self, url):
        """In a window of its own, so that every page is visible."""
        target = self.call("Target.createTarget", url="about:blank", newWindow=True)["result"]
        attached = self.call("Target.attachToTarget", targetId=target["targetId"], flatten=True)
        tab = Tab(self, attached["result"]["sessionId"])
        tab.call("Runtime.enable")
        tab.call("Log.enable")
        tab.call("Page.navigate", url=url)
        tab.comes_to("!!window.onhashchange", True)
        return tab

    def _next_message(self):
        while b"\0" not in self._buffer:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            data = os.read(self._process.stdout.fileno(), 1 << 20)
            assert data, "Chromium has ended"
            self._buffer += data
        message, _, self._buffer = self._buffer.partition(b"\0")
        return json.loads(message)


class Tab:
    def __init__(self, browser, session):
        self._browser, self._session = browser, session

    def call(self, method, **parameters):
        return self._browser.call(method, self._session, **parameters)

    def run(self, script):
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in reply.get("result", {}), reply
        return reply.get("result", {}).get("result", {}).get("value")  # None while it navigates.

    def comes_to(self, script, expected):
        deadline = time.monotonic() + PATIENCE
        while (value := self.run(script)) != expected:
            assert time.monotonic() < deadline, f"{script} is {value!r}, not {expected!r}"
            time.sleep(0.02)

    def shows(self, selector, *texts):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        self.comes_to(f"{found}.map((each) => each.textContent)", list(texts))

    def click(self, selector, times=1):
        self.run(f"{{ const it = document.querySelector({json.dumps(selector)});"
                 f"{'it.click();' * times} }}")  # fmt: skip

    def say(self, text, clicks=1):
        self.run("document.querySelector('#text').focus()")
        self.call("Input.insertText", text=text)
        self.click("#say .main", clicks)
        self.comes_to("document.querySelector('#text').value", "")

    def reload(self):
        self.run("window.isOld = true")
        self.call("Page.reload")
        self.comes_to("!window.isOld && !!window.onhashchange", True)


@contextmanager
def browser():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        chromium = [*command_for(profile), "--remote-debugging-pipe", "--no-startup-window"]
        # It wants the pipes as its descriptors 3 and 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *chromium]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Browser(process)
            finally:
                process.terminate()
