"""Open each page of the HTML book in a browser, and fail unless it is whole and can be read.

Each formula must be typeset, each link must lead somewhere, and nothing may come from outside the
book. Figures, equations and tables must be readable on a desktop and on a phone. Sliders must
agree with their labels, and the results of a search must hold no TeX.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.sync_api import Page, Route

from tools.book_browser import DESKTOP, PHONE, new_page, slider_faults

ROOT = Path(__file__).resolve().parent.parent
BOOK = ROOT / "build" / "book"
MEASURE = (ROOT / "tools" / "book" / "measure.js").read_text(encoding="utf-8")
# No server listens here: `serve` answers from the book's folder. A search needs such an address,
# because a browser lets a page that is opened as a file read no other page for the summaries.
ADDRESS = "http://book.localhost/"
QUERY = "impostor"
VERBATIM = {"code", "pre", "script", "style", "mjx-container"}
RAW_TEX = re.compile(r"\\[(\[]|\\[a-zA-Z]{2,}|\$\$|\$[^\s\d$][^$]*\$")


class Contents(HTMLParser):
    """What the checks need from a page, as it stands once its scripts have run."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.formulas = 0
        self._verbatim = 0  # how many elements we are inside whose text is not typeset
        self.errors: list[str] = []
        self.links: list[str] = []
        self.ids: set[str] = set()
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        self._verbatim += tag in VERBATIM
        self.formulas += tag == "mjx-container"
        self.ids.add(values.get("id", ""))
        if tag != "use":  # MathJax's glyphs
            self.links += [values[name] for name in ("href", "src") if name in values]
        if "data-mjx-error" in values:
            self.errors.append(f"formula failed: {values['data-mjx-error']}")

    def handle_endtag(self, tag: str) -> None:
        self._verbatim -= tag in VERBATIM

    def handle_data(self, data: str) -> None:
        if not self._verbatim and RAW_TEX.search(data):
            self.errors.append(f"formula not typeset: {data.strip()[:80]}")


def serve(page: Page, book: Path) -> list[str]:
    """Answer the browser from the book's folder. Return a list that collects all else it asks."""
    outside = []

    def answer(route: Route) -> None:
        url = route.request.url
        path = book / unquote(urlsplit(url).path).lstrip("/")
        if not url.startswith(ADDRESS):
            outside.append(url)
            route.abort()
        elif path.is_file():
            route.fulfill(path=path)
        else:
            route.fulfill(status=404)

    page.route("**/*", answer)
    return outside


def visit(page: Page, name: str) -> None:
    """Open a page of the book at a desktop's width, and wait until its formulas are typeset."""
    page.set_viewport_size(DESKTOP)
    page.goto(ADDRESS + name)
    page.evaluate("window.MathJax?.startup?.promise")


def layout_faults(page: Page) -> Iterator[str]:
    """Yield what is cut off or too small. Only on a phone may a wide thing scroll in its box."""
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        for fault in page.evaluate(MEASURE, size is PHONE):
            yield f"at {size['width']} pixels: {fault}"


def search_faults(page: Page, book: Path) -> Iterator[str]:
    """Yield the TeX in one search's results, and in all that any other search could show."""
    visit(page, f"search.html?q={QUERY}")
    page.wait_for_selector("ul.search .context")
    texts = page.locator("ul.search li").all_inner_texts()
    texts += page.evaluate("Object.keys(Search._index.alltitles)")
    for name in page.evaluate("Search._index.docnames"):
        html = (book / f"{name}.html").read_text(encoding="utf-8")
        texts.append(page.evaluate("html => Search.htmlToText(html)", html))
    for text in texts:
        # A backslash in a string of code is no formula, so this looks for TeX's delimiters.
        found = re.search(r"(\\[(\[]|\\begin\{|\$[^$\n]*\\).{0,40}", text)
        if found:
            yield f"a result shows TeX: {found[0]}"


def broken_links(path: Path, pages: dict[Path, Contents], book: Path) -> Iterator[str]:
    """Yield the page's links to files or anchors that the book does not hold."""
    for link in dict.fromkeys(pages[path].links):
        parts = urlsplit(link)
        if parts.scheme in ("", "file") and not parts.netloc:
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            anchored = target not in pages or unquote(parts.fragment) in pages[target].ids
            if not (target.is_file() and target.is_relative_to(book) and anchored):
                yield link


def check(book: Path, page: Page) -> tuple[list[str], int, int]:
    """Return the book's faults, and how many pages and formulas it has."""
    book = book.resolve()
    outside = serve(page, book)
    pages = {}
    faults = []
    for path in sorted(book.rglob("*.html")):
        name = path.relative_to(book).as_posix()
        html = path.read_text(encoding="utf-8")
        if 'http-equiv="refresh"' in html:  # it only leads to another page
            pages[path] = Contents(html)
            continue
        outside.clear()
        visit(page, name)
        pages[path] = Contents(page.content())
        found = pages[path].errors + [f"fetched from outside: {url}" for url in outside]
        for slider in page.locator(".slider").all():
            found += slider_faults(slider)
        found += layout_faults(page)
        if name == "search.html":
            found += search_faults(page, book)
        faults += [f"{name}: {fault}" for fault in dict.fromkeys(found)]
    for path in pages:
        links = broken_links(path, pages, book)
        faults += [f"{path.relative_to(book)}: broken link: {link}" for link in links]
    formulas = sum(contents.formulas for contents in pages.values())
    if not formulas:
        faults.append(f"No formula was found in {book}. Run `make book`.")
    return faults, len(pages), formulas


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("book", nargs="?", type=Path, default=BOOK)
    with new_page() as page:
        faults, pages, formulas = check(parser.parse_args().book, page)
    print(*faults, f"{pages} pages, {formulas} formulas, {len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
