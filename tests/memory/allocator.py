"""Child processes in which allocator.c counts every allocation, and can refuse any."""

import ctypes
import gc
import os
import pickle
import subprocess
import sys
import sysconfig
from pathlib import Path

_HERE = Path(__file__).parent
_CHILD = """
import pickle, sys
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)
"""


def build(folder):
    library = folder / "allocator.so"
    options = ["-O1", "-shared", "-fPIC", "-isystem", sysconfig.get_path("include")]
    subprocess.run(["gcc", *options, _HERE / "allocator.c", "-o", library], check=True)
    return library


def run_watched(library, function, *arguments):
    finished = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", _CHILD],
        input=pickle.dumps((function, arguments)),
        cwd=_HERE.parent.parent,
        env=os.environ | {"LD_PRELOAD": str(library), "PYTHONMALLOC": "malloc"},
        capture_output=True,
    )
    assert finished.returncode == 0, finished.stderr.decode(errors="replace")
    return pickle.loads(finished.stdout)


class Allocator:
    """For use in such a child."""

    def __init__(self):
        self._library = ctypes.PyDLL(None)
        self.call_refusing = self._library.call_refusing
        self.call_refusing.argtypes = [ctypes.py_object, ctypes.c_long, ctypes.c_long]
        self.call_refusing.restype = ctypes.py_object
        # What exists by now need not be walked by each of the many collections to come.
        gc.freeze()

    def counter(self, name):
        return ctypes.c_long.in_dll(self._library, name).value

    def blocks_in_use(self):
        # The interpreter's cache of attributes keeps their names alive.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        return self.counter("blocks_in_use")
