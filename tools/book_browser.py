"""The headless Chromium in which the book is checked, and what is checked on any page in it.

Chromium is taken from ``$CHROMIUM`` or the PATH. It can reach no other machine: each name fails
to resolve.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Locator, Page, ViewportSize, sync_playwright

DESKTOP: ViewportSize = {"width": 1280, "height": 900}
PHONE: ViewportSize = {"width": 390, "height": 844}
FLAGS = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE = 300_000  # milliseconds, for a slow and busy machine


def chromium() -> str | None:
    """Return Chromium's path, if there is one."""
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def new_page() -> Iterator[Page]:
    """Start the browser, and give a window of a desktop's size."""
    if not chromium():
        raise SystemExit("Chromium was not found. Install it, or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=FLAGS)
        page = browser.new_page(viewport=DESKTOP)
        page.set_default_timeout(PATIENCE)
        yield page
        browser.close()


def slider_faults(slider: Locator) -> Iterator[str]:
    """Move a slider through its positions. Each must show one new picture, under its own label."""
    handle = slider.locator("input")
    if handle.is_disabled():
        yield "a slider is disabled"
        return
    seen: list[str | None] = []
    for position in [handle.input_value(), *map(str, range(slider.locator("img").count()))]:
        if seen:  # the first look is at the slider as the reader finds it
            handle.fill(position)
        label = slider.locator("label").inner_text().strip()
        pictures = slider.locator("img:visible").all()
        if [picture.get_attribute("alt") for picture in pictures] != [label]:
            yield f"a slider's label does not match its picture: {label}"
            return
        seen.append(pictures[0].get_attribute("src"))
    if len(set(seen)) < len(seen) - 1:
        yield "a slider shows the same picture twice"
