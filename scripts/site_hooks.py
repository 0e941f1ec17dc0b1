"""MkDocs hooks that bring into the site the files outside docs/ that its pages link to.

Links are written as paths in the repository, so that they work there too. The README becomes the
home page. Any other file that is linked becomes a page under source/.
"""

from __future__ import annotations

import json
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
HOME = "README.md"
# Code is matched first, so that what looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(r"(`+).+?\1|\]\((?!\w+:|/)(?P<path>[^)#]+)", re.DOTALL)
LANGUAGES = {".py": "python", ".cu": "cuda", ".toml": "toml"}


def _address(path: str) -> str:
    """Where a file of the repository lies in the site."""
    if path == HOME:
        return "index.md"
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"source/{path.removesuffix('.md')}.md"


def _target(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def _linked(page: str) -> list[str]:
    """The files of the repository that a page links to. MkDocs reports the links to nothing."""
    if not page.endswith(".md"):
        return []
    found = CODE_OR_LINK.finditer((ROOT / page).read_text(encoding="utf-8"))
    targets = [_target(page, match["path"]) for match in found if match["path"]]
    return [path for path in targets if not path.startswith("../") and (ROOT / path).is_file()]


def _fenced(code: str, language: str) -> str:
    fence = max(["``", *re.findall("`+", code)], key=len) + "`"
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def _as_markdown(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return text
    if path.suffix != ".ipynb":
        return f"# `{path.relative_to(ROOT)}`\n\n{_fenced(text, LANGUAGES.get(path.suffix, ''))}"
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
    title, *rest = (_fenced(body, "python") if kind == "code" else body for kind, body in cells)
    return "\n\n".join([title, f"[Download this notebook]({path.name}) to run it.", *rest])


_brought: dict[str, str] = {}
"""The repository's path of each page from outside docs/, by its address."""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    _brought.clear()
    waiting = [HOME]
    for page in files.documentation_pages():
        waiting += _linked(f"docs/{page.src_uri}")
    while waiting:
        path = waiting.pop()
        if path.startswith("docs/") or _address(path) in _brought:
            continue
        _brought[_address(path)] = path
        files.append(File.generated(config, _address(path), content=_as_markdown(ROOT / path)))
        if path.endswith(".ipynb"):
            files.append(File.generated(config, f"source/{path}", abs_src_path=str(ROOT / path)))
        waiting += _linked(path)
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    address = page.file.src_uri
    path = _brought.get(address, f"docs/{address}")

    def relink(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = _address(_target(path, match["path"]))
        return f"]({posixpath.relpath(target, posixpath.dirname(address) or '.')}"

    return CODE_OR_LINK.sub(relink, markdown) if path.endswith(".md") else markdown
