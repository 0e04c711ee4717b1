"""The manual's commands and examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Blocks marked `console` need servers or a long time, and are not run."""
    return re.findall(
        r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL
    )


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {
        re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        for heading in headings
    }


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_a_pages_commands_run_in_order_from_an_empty_folder(page, tmp_path):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AUTOBID_")
    }
    environment["PATH"] = (
        f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    )
    python = ""
    for language, code in blocks(page):
        python += code if language == "python" else ""
        command = (
            ["bash", "-euo", "pipefail", "-c", code]
            if language == "sh"
            else [sys.executable, "-c", python]
        )

        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

        assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)

    assert not broken


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()

    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme
    ] == []
