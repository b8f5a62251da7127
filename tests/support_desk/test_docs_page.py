import re
from textwrap import indent

from tests.support_desk.servers import EXAMPLE


def test_each_excerpt_on_the_page_about_serving_is_in_the_example():
    page = (EXAMPLE.parents[1] / "docs" / "serving.md").read_text()
    source = "\n".join(
        path.read_text() for path in [*EXAMPLE.glob("*.py"), *EXAMPLE.glob("*/*.js")]
    )
    excerpts = re.findall(r"^```(?:py|js)\n(.*?)^```", page, re.M | re.S)
    assert len(excerpts) == page.count("```") // 2 - 1  # All but the shell commands.
    for excerpt in excerpts:
        assert any(f"\n{indent(excerpt, ' ' * depth)}" in source for depth in range(13)), excerpt
