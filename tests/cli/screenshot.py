"""Makes docs/timeline.png again: python -m tests.cli.screenshot"""

import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

from tests.cli import shop
from tests.cli.browser import chromium
from yaab.cli import main

PICTURE = Path(__file__).parents[2] / "docs" / "timeline.png"


def take(picture):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        app = shop.app()
        with app.checkpointer:
            app.invoke({"customer": "c-2041", "items": 2}, thread_id="order-7")
            time.sleep(2)
            with suppress(ConnectionError):
                app.invoke(thread_id="order-7", resume=True, deps=shop.outage)
            time.sleep(1)
            app.invoke(thread_id="order-7")
        assert main(["view", "shop.db", "order-7"]) == 0
        options = ("--window-size=1200,850", "--force-device-scale-factor=2", "--hide-scrollbars")
        chromium(Path("order-7.html"), f"--screenshot={picture}", *options)


if __name__ == "__main__":
    take(PICTURE)
