import re
from collections import Counter

import pytest
from markdown_it import MarkdownIt
from suite import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    headings = [
        tokens[number + 1].content for number, token in enumerate(tokens) if token.type == "heading_open"
    ]
    return Counter(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_one_place(page):
    html, broken = MarkdownIt().render(page.read_text(encoding="utf-8")), []
    for link in re.findall(r'(?:href|src)="(?!https?:)([^"]+)"', html):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchors(target)[anchor] != 1):
            broken.append(link)
    assert broken == []
