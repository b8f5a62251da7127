"""The script that a worker process starts from.

It imports this package without putting the checkout on `sys.path`, where our `yaab` would hide
upstream's.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(
        "benchmarks", Path(__file__).with_name("__init__.py")
    )
    assert spec is not None
    sys.modules["benchmarks"] = importlib.util.module_from_spec(spec)

    from benchmarks.worker import main

    main(sys.argv[1])
