import re
from pathlib import Path

import pytest

import yaab.exceptions
import yaab.graph
from tests.processes import run_python

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, postgres_server, redis_server):
    code = f"import os, sys; sys.path[0] = os.getcwd(); os.chdir({str(tmp_path)!r})\n"
    code += f"{python_in(page)}\nprint('the end')"
    printed = run_python(code, POSTGRES_DSN=postgres_server.dsn, REDIS_URL=redis_server.url)
    assert printed.endswith("the end\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), f"{path}#{anchor}"


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text()
    errors = [name for name in vars(yaab.exceptions) if name.endswith(("Error", "Interrupt"))]
    assert [name for name in [*yaab.graph.__all__, *errors] if f"`{name}" not in reference] == []
