"""The built site, in Chromium."""

import json
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import pytest

from tests.manual import ROOT

CHROMIUM = shutil.which("chromium")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    folder = tmp_path_factory.mktemp("site")
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(folder)))
    return folder


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def tab(address):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()


def test_every_page_fits_a_phone_and_a_laptop_and_loads_cleanly(site, address, tab):
    faults = []
    tab.on("pageerror", lambda error: faults.append((tab.url, str(error))))
    tab.on("console", lambda message: message.type == "error" and faults.append((tab.url, message.text)))
    tab.route(re.compile(f"^(?!{address})"), lambda route: (faults.append(route.request.url), route.abort()))
    index = json.loads((site / "search" / "search_index.json").read_text("utf-8"))
    tab.route("**/search_index.json", lambda route: route.fulfill(json=index | {"docs": []}))  # costly on each page
    for width, page in product((390, 1280), sorted(site.rglob("index.html"))):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(address + page.relative_to(site).as_posix())
        if tab.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth"):
            faults.append((tab.url, f"scrolls sideways at {width} px"))
        prose = "\n".join(tab.locator("article :is(p, li, td, th)").all_text_contents())
        faults += [(tab.url, "stray backslash", line) for line in prose.splitlines() if "\\" in line]
        paragraphs = tab.locator("article p").all_text_contents()
        faults += [(tab.url, "a list inside a paragraph", text) for text in paragraphs if "\n- " in text]
    tab.unroute("**/search_index.json")
    assert not faults, "\n".join(map(str, faults))


def test_the_search_finds_short_names_and_options(address, tab):
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(address)
    box = tab.get_by_placeholder("Search")
    for query, anchor in {"lr": "settings", "mu": "mu", "--quick": "audit"}.items():
        box.clear()
        box.press_sequentially(query)
        found = tab.locator(f".md-search-result__link[href$='h={query.strip('-')}#{anchor}']")
        found.first.wait_for(state="attached")
