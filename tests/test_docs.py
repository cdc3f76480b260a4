"""The manual's Python samples run as they stand, and its links lead somewhere."""

import ast
import re
from urllib.parse import unquote, urlsplit

import pytest
from manual import FENCE, program, run_samples
from scenes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ +(.+)$", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for link in re.findall(r'(?:\]\(|\bsrc=")([^\s)"]+)', prose):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (
            url.fragment and target.suffix == ".md" and url.fragment not in anchors(target)
        ):
            yield link


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text()], ids=name)
def test_samples_run(page, tmp_path):
    run_samples(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_and_images_exist(page):
    assert not list(broken_links(page))


def test_troubleshooting_quotes_real_messages():
    texts = "\n".join(
        str(node.value)
        for path in ROOT.glob("python/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant)
    )
    table = (ROOT / "docs/troubleshooting.md").read_text().split("## Messages")[1].split("##")[0]
    quotes = re.findall(r"`(.+?)`", " ".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))
    assert quotes and not [quote for quote in quotes if quote not in texts]


def test_the_checks_see_faults(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`, here\n[a](#a-title-here) [b](page.md#other) ![c](gone.png)\n"
        "```py\nfragment[0](x)\n```\n1. Step\n   ```python\n   first = 1\n   ```\n"
    )
    assert list(broken_links(page)) == ["page.md#other", "gone.png"]
    assert program(page.read_text()).strip(" ") == "\n" * 7 + "first = 1\n\n"
