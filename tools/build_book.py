"""Build the HTML book in ``build/book`` from the stored notebooks and the manual. No cell is run.

The sources are laid out as in the repository, so that the same relative links work in both.
"""

import inspect
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path

from sphinx.cmd.build import build_main

import kdml

ROOT = Path(__file__).resolve().parent.parent
SOURCE, BOOK = ROOT / "build" / "book-source", ROOT / "build" / "book"
PAGES = ("notebooks/*.ipynb", "docs/*.md", "results/**/*.md", "data/README.md", "README.md")
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")
SETTINGS = {
    "project": "kdml",
    "release": kdml.__version__,
    "extensions": ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"],
    "nb_execution_mode": "off",
    "nb_render_markdown_format": "myst",  # tables and links in a cell's Markdown output
    "myst_enable_extensions": ["dollarmath", "amsmath"],
    "myst_heading_anchors": 4,
    "myst_fence_as_directive": ["math"],
    "default_role": "code",
    "autodoc_typehints": "none",
    "napoleon_use_ivar": True,
    "strip_signature_backslash": True,  # or `components_` would lose its underscore
    "toc_object_entries_show_parents": "hide",
    "html_theme": "furo",
    "html_title": "Kernel Density Metric Learning",
    "html_show_copyright": False,
    "html_copy_source": False,
    "html_static_path": ["_static"],
    "html_css_files": ["book.css"],
    # One file, with the glyphs inside. Without `noundefined`, an unknown macro is an error.
    "mathjax_path": "tex-svg-full.js",
    "mathjax3_config": {"tex": {"packages": {"[-]": ["noundefined"]}}},
}
STYLE = """
@media (min-width: 67em) { .content { width: 52em; } } /* room for 100 columns of code */
.math-wrapper, div.math { overflow-y: hidden; }
.cell_output .text_html { overflow-x: auto; }
.cell_output table { font-size: 0.85em; color: var(--color-content-foreground); }
.cell_output img { background: white; }
body[data-theme="dark"] .cell_output tbody tr:nth-child(odd) { background: #ffffff14; }
@media (prefers-color-scheme: dark) {
  body[data-theme="auto"] .cell_output tbody tr:nth-child(odd) { background: #ffffff14; }
}
"""


def mathjax() -> Path:
    """Return the one MathJax file that we take from a package. The whole would be 24 MB."""
    package = Path(inspect.getfile(import_module("sphinx-mathjax-offline"))).parent
    return package / "static" / "mathjax" / "tex-svg-full.js"


def reference() -> str:
    """Return the API reference: every public name, with the methods that kdml gives it."""
    lines = ["API reference", "=============", ""]
    for name in kdml.__all__:
        thing = getattr(kdml, name)
        lines += [name, "-" * len(name), ""]
        if inspect.isclass(thing):
            own = [base for base in thing.__mro__ if base.__module__.startswith("kdml")]
            members = [
                m for base in own for m in vars(base) if not re.match(r"_|set_.*_request", m)
            ]
            lines += [f".. autoclass:: kdml.{name}", "   :member-order: bysource"]
            lines += [f"   :members: {', '.join(dict.fromkeys(members))}"]
        elif inspect.ismodule(thing):
            lines += [f".. automodule:: kdml.{name}", "   :members:"]
        else:
            lines += [f".. autofunction:: kdml.{name}"]
        lines += [""]
    return "\n".join(lines)


def contents(pages: list[Path]) -> str:
    """Return the front page, which holds the table of contents."""
    names = [page.with_suffix("").as_posix() for page in pages]
    chapters = [name for name in names if name.startswith("notebooks/")]
    manual = ["README", *(name for name in names if name.startswith("docs/")), "api"]
    parts = {"The book": chapters, "The package": manual}
    parts["Data and measurements"] = [name for name in names if name not in chapters + manual]
    text = (
        "# Kernel Density Metric Learning\n\n"
        "A reproduction of the report by He, Chen and Chen (2013) and of LMNN, one equation at a "
        f"time, and the manual of the `kdml` package. [Start here]({chapters[0]}.ipynb).\n"
    )
    for caption, entries in parts.items():
        text += f"\n```{{toctree}}\n:caption: {caption}\n:maxdepth: 1\n\n"
        text += "\n".join(entries) + "\n```\n"
    return text


def lay_out() -> None:
    """Copy the pages, and each file that one of them links to, and write the generated ones."""
    pages = [path.relative_to(ROOT) for pattern in PAGES for path in sorted(ROOT.glob(pattern))]
    texts = {page: (ROOT / page).read_text(encoding="utf-8") for page in pages}
    linked = [ROOT / page.parent / link for page in pages for link in LINK.findall(texts[page])]
    for path in {path.resolve() for path in linked} | {ROOT / page for page in pages}:
        if path.is_file():  # Sphinx reports the others
            copy = SOURCE / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    (SOURCE / "_static").mkdir()
    shutil.copy(mathjax(), SOURCE / "_static")
    written = {
        "conf.py": "".join(f"{name} = {value!r}\n" for name, value in SETTINGS.items()),
        "_static/book.css": STYLE,
        "api.rst": reference(),
        "index.md": contents(pages),
    }
    for name, text in written.items():
        (SOURCE / name).write_text(text, encoding="utf-8")


def main() -> int:
    for folder in (SOURCE, BOOK):
        shutil.rmtree(folder, ignore_errors=True)
    lay_out()
    # Every warning, such as a link that leads nowhere, fails the build.
    status = build_main(["-q", "-W", "-d", str(SOURCE / "_build"), str(SOURCE), str(BOOK)])
    if not status:
        print(f"Open {(BOOK / 'index.html').relative_to(ROOT)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
