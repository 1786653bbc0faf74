"""Sphinx's configuration. The source directory is the repository's root, so that links also work in plain Markdown."""

import re

from pygments.lexers.special import TextLexer

project = "gaitbench"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "benchmarks/results/*.md"]
exclude_patterns = [".*", "build", "gaitbench-workspace"]
myst_heading_anchors = 3
html_theme = "furo"  # It uses system fonts, and loads nothing from other hosts.
html_title = "gaitbench"
html_show_copyright = False
html_copy_source = False


def add_navigation(app, docname, source):
    """Turn each table under the README's heading Manual into a section of the site's navigation."""
    if docname == root_doc:
        for table in re.findall(r"(?:^\|.*\n)+", source[0].partition("## Manual")[2], re.MULTILINE):
            caption = table.split("|")[1].strip()
            entries = "\n".join(f"{title} <{path}>" for title, path in re.findall(r"\[(.+?)\]\((.+?)\.md\)", table))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"
    elif docname.startswith("benchmarks/"):  # Other pages link to these.
        source[0] = f"---\norphan: true\n---\n{source[0]}"


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", add_navigation)
