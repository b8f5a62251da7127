import re
from pathlib import Path

# It matches text, so that it also sees the programs that tests give to other processes.
IMPORTS_A_TEST = re.compile(r"^\s*(from|import) .*\btest_\w+", re.M)


def test_nothing_imports_from_a_test_module():
    paths = Path(__file__).parents[1].rglob("*.py")
    assert [str(path) for path in paths if IMPORTS_A_TEST.search(path.read_text())] == []
