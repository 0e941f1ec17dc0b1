"""The site's settings and hooks, on a small project. `scripts/test docs` builds the real one."""

import logging
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

ROOT = Path(__file__).parents[2]


@pytest.fixture
def build_site(tmp_path, caplog):
    def build_with(files):
        hooks = (ROOT / "scripts" / "site_hooks.py").read_text(encoding="utf-8")
        files = {
            "mkdocs.yml": f"INHERIT: {ROOT / 'mkdocs.yml'}",
            "scripts/site_hooks.py": hooks,
            "README.md": "# Home\n\n[Guide](docs/guide.md#guide)",
            "docs/guide.md": "# Guide",
            **files,
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        theme = {"name": None, "custom_dir": "scripts"}  # the real one is slow to copy
        (tmp_path / "scripts" / "main.html").write_text("{{ page.content }}")
        settings = {"nav": ["index.md", "guide.md"], "theme": theme, "watch": [], "plugins": []}
        caplog.set_level(logging.WARNING)
        build(load_config(str(tmp_path / "mkdocs.yml"), **settings))
        return tmp_path / "build" / "site"

    return build_with


def test_a_linked_file_becomes_a_page_and_code_is_left_alone(build_site):
    guide = "# Guide\n\n[Demo](../examples/demo.py) and `f[0](../x)`"
    site = build_site({"docs/guide.md": guide, "examples/demo.py": "'''\n```\n<script>\n'''"})
    assert 'href="guide.html#guide"' in (site / "index.html").read_text()
    page = (site / "guide.html").read_text()
    assert 'href="source/examples/demo.py.html"' in page and "f[0](../x)" in page
    assert "&lt;script&gt;" in (site / "source/examples/demo.py.html").read_text()


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"docs/guide.md": "# Renamed"}, "#guide"),
        ({"docs/guide.md": "# Guide\n\n[Gone](../examples/gone.py)"}, "gone.py"),
        ({"docs/stray.md": "# Stray"}, "stray.md"),
    ],
)
def test_a_broken_anchor_a_broken_link_or_a_stray_page_fails(build_site, caplog, files, named):
    with pytest.raises(Abort):
        build_site(files)
    assert named in caplog.text
