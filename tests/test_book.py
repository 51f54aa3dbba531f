"""The book's checker notices each kind of fault, in a real browser."""

import shutil
import socket
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))

from tools import build_book, check_book


@pytest.mark.skipif(not check_book.browser(), reason="Chromium is not installed")
def test_each_fault_of_a_page_is_found_and_a_sound_page_passes(tmp_path):
    shutil.copy(build_book.mathjax(), tmp_path / "mathjax.js")
    settings = f"<script>MathJax = {build_book.SETTINGS['mathjax3_config']}</script>"
    head = f'<!doctype html>{settings}<script src="mathjax.js"></script>'
    (tmp_path / "good.html").write_text(head + r'<p id="here">\(x^2\) <a href="#here">a</a></p>')
    with socket.create_server(("127.0.0.1", 0)) as server:
        outside = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        body = r"\(\nosuchmacro\) <p>$x^2$</p>" + f'<img src="{outside}">'
        body += '<a href="gone.html">a</a> <a href="good.html#gone">b</a>'
        (tmp_path / "bad.html").write_text(head + body)
        faults, pages, formulas = check_book.check(tmp_path)
    assert (pages, formulas) == (2, 2)
    assert faults == [
        r"bad.html: formula failed: Undefined control sequence \nosuchmacro",
        "bad.html: formula not typeset: $x^2$",
        f"bad.html: fetched from outside: {outside}",
        "bad.html: broken link: gone.html",
        "bad.html: broken link: good.html#gone",
    ]


def test_an_empty_book_does_not_pass(tmp_path):
    assert check_book.check(tmp_path)[0]
