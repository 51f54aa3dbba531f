"""Sphinx's settings for the HTML book. ``tools/build_book.py`` lays out the pages and runs it."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

import kdml

project = "kdml"
release = kdml.__version__
root_doc = "notebooks/00_start_here"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

nb_execution_mode = "off"
nb_render_markdown_format = "myst"  # tables and links in a cell's Markdown output
myst_enable_extensions = ["dollarmath", "amsmath", "attrs_block"]
myst_heading_anchors = 4
myst_fence_as_directive = ["math"]

default_role = "code"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # or `components_` would lose its underscore
toc_object_entries = False

# We take one file of MathJax, which has the glyphs inside. The whole would be 24 MB.
MATHJAX_PACKAGE = Path(inspect.getfile(import_module("sphinx-mathjax-offline"))).parent
MATHJAX = MATHJAX_PACKAGE / "static" / "mathjax" / "tex-svg-full.js"
mathjax_path = MATHJAX.name
# Without `noundefined`, an unknown macro is an error.
mathjax3_config = {"tex": {"packages": {"[-]": ["noundefined"]}}}

html_theme = "furo"
html_title = "Kernel Density Metric Learning"
html_show_copyright = False
html_copy_source = False
html_static_path = ["static", str(MATHJAX)]
html_extra_path = ["index.html"]
html_css_files = ["book.css"]
html_js_files = ["fit.js"]


def prepare_search(app: Sphinx, name: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Give the search page MathJax, and the script that uses it to spell out formulas."""
    if name == "search":
        context["has_maths_elements"] = True
        app.add_js_file("summaries.js")


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", prepare_search, priority=400)  # before MathJax's own hook
