"""Remakes the dumps by running upstream's releases: `python -m tests.upstream.regenerate`."""

import json
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import servers
from benchmarks.contenders import UPSTREAM, UPSTREAM_CORE

HERE = Path(__file__).parent


def record(python):
    with TemporaryDirectory() as folder, servers.postgres() as postgres, servers.redis() as redis:
        # -I keeps this checkout's yaab off the path.
        command = [python, "-I", HERE / "record.py", f"{folder}/old.db", postgres.dsn, redis.url]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    for peer in (UPSTREAM, UPSTREAM_CORE):
        text = json.dumps(record(peer.environment.install()), indent=1, ensure_ascii=False)
        row_per_line = re.sub(r"\n {4}|\n {3}(?=\])", "", text)
        (HERE / "recorded" / f"{peer.name}.json").write_text(f"{row_per_line}\n", encoding="utf-8")
