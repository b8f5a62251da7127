"""Opens a page in headless Chromium, which is given no way to reach a network."""

import os
import shutil
import subprocess
import tempfile

from tests.waiting import PATIENCE


def chromium(page, *options, link=""):
    program = shutil.which("chromium")
    assert program, "chromium was not found: run scripts/setup dev"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            program,
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--no-proxy-server",
            "--enable-logging=stderr",
            f"--user-data-dir={profile}",
            # Its sandbox refuses to start as root.
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            *options,
            f"{page.resolve().as_uri()}#{link}",
        ]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert finished.returncode == 0, finished.stderr
    # Script errors and refusals by the page's policy both go to the console.
    assert ":CONSOLE" not in finished.stderr, finished.stderr
    return finished.stdout
