import re

import pytest

from docs.write_config import PAGE, page
from tests.support.jobs import ROOT


def test_the_config_reference_is_in_step_with_the_schema():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python docs/write_config.py"


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize(
    "path", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda path: path.name
)
def test_links_between_pages_lead_somewhere(path):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = path.parent / (name or path.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), target
