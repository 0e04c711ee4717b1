"""Programs that follow the first release's manual still run."""

import ast
import pkgutil
import re

from tests import test_docs
from tests.test_docs import ROOT, blocks

# Files of deploy/, whose names look like modules.
FILE_NAMES = {"autobid.toml", "autobid.service"}


def pages(release):
    return [release / "README.md", *sorted((release / "docs").glob("*.md"))]


def examples(page):
    """Python that was only formatted differently is the same example."""
    return [
        ast.unparse(ast.parse(code)) if language == "python" else code
        for language, code in blocks(page)
    ]


def test_its_examples_run(first_release, tmp_path):
    """tests/test_docs.py runs those that today's page still begins with."""
    for page in pages(first_release):
        old = examples(page)
        today = ROOT / page.relative_to(first_release)
        if today.exists() and examples(today)[: len(old)] == old:
            continue
        folder = tmp_path / page.stem
        folder.mkdir()
        test_docs.test_a_pages_commands_run_in_order_from_an_empty_folder(page, folder)


def test_every_path_that_it_names_can_be_imported(first_release):
    manual = "\n".join(page.read_text() for page in pages(first_release))
    paths = set(re.findall(r"\bautobid(?:_sim)?(?:\.\w+)+", manual)) - FILE_NAMES
    for module, names in re.findall(r"from (autobid[\w.]*) import ([\w, ]+)", manual):
        paths |= {f"{module}.{name.strip()}" for name in names.split(",")}

    assert {"autobid.core.strategy.View", "autobid.models.ctr"} <= paths
    for path in sorted(paths):
        pkgutil.resolve_name(path)
