import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # else each process spends 0.1 s starting idle threads
gc.set_threshold(100_000)  # else each worker keeps walking through the loaded vectors

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Works in an empty folder, and gives a function that writes a file there."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    found = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page throws, opens a dialog or asks for anything more."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))

    def open_file(path):
        page.goto(Path(path).absolute().as_uri())
        return page

    yield open_file
    page.close()
    assert trouble == []
