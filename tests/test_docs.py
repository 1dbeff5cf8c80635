"""The docs' examples run, and their links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def code_in(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if code_in(page)])
def test_the_examples_run(name, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text(code_in(PAGES[name]), encoding="utf-8")
    variables = {**os.environ, "SDL_VIDEODRIVER": "dummy"}
    variables.pop("CI", None)  # as on a reader's machine, where a missing recording is written
    result = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]


def test_links_lead_to_files_and_headings():
    broken = []
    for name, page in PAGES.items():
        for path, anchor in re.findall(
            r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / path if path else page
            text = target.read_text(encoding="utf-8") if anchor and target.is_file() else ""
            headings = [
                re.sub(r"[^\w\- ]", "", line).strip().lower().replace(" ", "-")
                for line in re.findall(r"^#+ (.*)", text, re.MULTILINE)
            ]
            if not target.exists() or (anchor and anchor not in headings):
                broken.append(f"{name}: {path}#{anchor}")
    assert broken == []


def test_the_reference_follows_the_docstrings():
    page = runpy.run_path(str(ROOT / "tools" / "reference.py"))["page"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == page, "run tools/reference.py"


def test_the_readme_shows_the_example_that_it_trains():
    assert (ROOT / "examples" / "puck.py").read_text() in (ROOT / "README.md").read_text(encoding="utf-8")
