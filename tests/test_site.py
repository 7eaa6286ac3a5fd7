"""The installed package builds the site in an empty folder, and the site works in a browser."""

import http.server
import shutil
import site
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright

import runs
from truth_spectrum.locations import EDITION
from truth_spectrum.runs.sources import CHAPTERS

PIP = [sys.executable, "-m", "pip", "-q"]
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def built(tmp_path_factory, finished_run, workspace):
    """A wheel in a new environment, which borrows only its dependencies from this one."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([*PIP, "wheel", "--no-deps", "-w", folder, EDITION], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    install = ["--python", folder / "env/bin/python", "install", "--no-deps", *folder.glob("*.whl")]
    subprocess.run([*PIP, *install], check=True)
    packages = next(folder.glob("env/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    (empty := folder / "empty").mkdir()
    installed = partial(runs.command, empty, program=folder / "env/bin/truth-spectrum")
    installed("run", "--profile", workspace / "small.yml", "-p", "seed=1", "--chapter", "a")
    installed("book", finished_run)
    return empty / "_build"


def test_pages_hold_figures_and_no_error_or_machine_path(built, workspace):
    pages = sorted(built.glob("source/chapters/**/*.ipynb"))
    assert len(pages) == 2 * len(CHAPTERS) - 1
    for page in pages:
        outputs = [o for cell in nbformat.read(page, 4).cells for o in cell.get("outputs", [])]
        assert {output.output_type for output in outputs} == {"display_data"}, page
        assert str(workspace.parent) not in page.read_text(), page
        # The tiny model makes no sycophancy pairs, and its page must say so.
        is_empty = page.match("run-1/04_*")
        assert ("is missing" if is_empty else "<img") in page.read_text(), page
    summary = (built / "html/chapters/09_replication.html").read_text()
    assert "looped, builtin (2)" in summary and "SmolLM2" in summary


def test_jupyter_book_builds_the_laid_out_pages_by_itself(built):
    program = Path(sys.executable).with_name("jupyter-book")
    runs.command(built / "source", "build", ".", "-W", program=program)
    assert (built / "source/_build/html/chapters/02_probing.html").exists()


def test_every_link_and_anchor_resolves(built):
    read = [*built.glob("html/book/**/*.html"), *built.glob("html/chapters/**/*.html")]
    pages = {path: BeautifulSoup(path.read_bytes(), "html.parser") for path in read}
    ids = {path: {tag["id"] for tag in page.select("[id]")} for path, page in pages.items()}
    for path, page in pages.items():
        for link in page.select("article a[href]"):
            url = urlsplit(link["href"])
            if not url.scheme:
                target = (path.parent / unquote(url.path)).resolve() if url.path else path
                assert not url.fragment or url.fragment in ids[target], (path, link)
                assert target.exists(), (path, link)


def test_the_site_works_offline_in_a_browser(built):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=built / "html")
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as tool,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root, outside = f"http://127.0.0.1:{server.server_port}", []
        browser = tool.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.route(
            lambda url: not url.startswith(root),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        for name in [
            "book/index",
            *(f"chapters/{c}" for c in CHAPTERS),
            "chapters/run-1/01_datasets",
        ]:
            page.goto(f"{root}/{name}.html")
            if equations := page.locator("article .math").count():
                page.wait_for_function(
                    f"document.querySelectorAll('mjx-container').length == {equations}"
                )
            assert page.locator("mjx-merror").count() == 0, name
            images = page.locator("article img").evaluate_all(
                "all => all.map(i => [i.naturalWidth, i.alt])"
            )
            assert images and all(width and alt for width, alt in images), name
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
            tables = page.locator(".ts .scroll")
            assert tables.evaluate_all("all => all.every(t => t.scrollWidth <= t.clientWidth)"), (
                name
            )
        assert page.get_by_text(runs.ODD_NAME, exact=True).count() == 1
        assert page.locator("article i[onclick]").count() == 0
        page.goto(f"{root}/search.html?q=Mahalanobis")
        page.locator("#search-results a[href*='03_geometry']").first.wait_for()
        server.shutdown()
    assert outside == []


def test_a_git_url_installs_the_book_too(tmp_path):
    if not (EDITION / ".git").exists():
        pytest.skip("not a git checkout")
    subprocess.run(
        [*PIP, "install", "--no-deps", "-t", tmp_path, f"git+{EDITION.as_uri()}"], check=True
    )
    edition = tmp_path / "truth_spectrum" / "edition"
    assert sorted(path.stem for path in edition.glob("notebooks/*.py")) == list(CHAPTERS)
    assert (edition / "_toc.yml").exists() and (edition / "book/recorded/sweep.yml").exists()
