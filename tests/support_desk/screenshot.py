"""Makes docs/support-desk.png again: python -m tests.support_desk.screenshot"""

import base64
import tempfile
from pathlib import Path

from tests.support_desk.browser import browser
from tests.support_desk.servers import Desk

PICTURE = Path(__file__).parents[2] / "docs" / "support-desk.png"


def take(picture):
    with tempfile.TemporaryDirectory() as folder, Desk(Path(folder)) as desk, browser() as chromium:
        tab = chromium.open(f"{desk.start().url}/#customer-2")
        size = {"width": 1100, "height": 650, "deviceScaleFactor": 1, "mobile": False}
        tab.call("Emulation.setDeviceMetricsOverride", **size)
        tab.say("refund 45")
        tab.shows("#inbox .main", "Approve")
        tab.click("#inbox .main")
        tab.shows("#latest small", "waiting for the bank")
        tab.run("location.hash = 'customer-1'")
        tab.shows("#messages li")
        tab.say("My lamp arrived broken. Please refund 20 EUR.")
        tab.shows("#inbox .main", "Approve")
        tab.say("How long will that take?")
        tab.say("And should I send the lamp back?")
        tab.comes_to("draft.textContent.includes('slowly')", True)
        picture.write_bytes(base64.b64decode(tab.call("Page.captureScreenshot")["result"]["data"]))


if __name__ == "__main__":
    take(PICTURE)
