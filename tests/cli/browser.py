"""Opens a page in headless Chromium, which can reach nothing but 127.0.0.1."""

import os
import shutil
import subprocess
import tempfile

from tests.waiting import PATIENCE


def command_for(profile):
    program = shutil.which("chromium")
    assert program, "chromium was not found: run scripts/setup dev"
    return [
        program,
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
        "--enable-logging=stderr",
        f"--user-data-dir={profile}",
        # Its sandbox refuses to start as root.
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]


def chromium(page, *options, link=""):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [*command_for(profile), *options, f"{page.resolve().as_uri()}#{link}"]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert finished.returncode == 0, finished.stderr
    # Script errors and refusals by the page's policy both go to the console.
    assert ":CONSOLE" not in finished.stderr, finished.stderr
    return finished.stdout
