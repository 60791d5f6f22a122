"""MkDocs hooks: the README is the front page, and the examples that pages link to are part of the site."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parent.parent


def on_files(files: Files, config: Any) -> Files:
    front = (_ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=front))
    files.append(File.generated(config, "CHANGELOG.md", abs_src_path=str(_ROOT / "CHANGELOG.md")))
    for path in filter(Path.is_file, (_ROOT / "examples").iterdir()):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **details: Any) -> str:
    return markdown.replace("](../examples/", "](examples/")
