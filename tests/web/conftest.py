import os
import shutil

import pytest

from monitor.web.app import create_app
from tests.web import world


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Shared, so leave it as it is."""
    made = tmp_path_factory.mktemp("world")
    world.build(made)
    return made


@pytest.fixture
def own_folder(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "world")


@pytest.fixture(scope="session")
def client(folder):
    return create_app(world.site_in(folder)).test_client()


@pytest.fixture(scope="session")
def address(folder):
    with world.running(folder, "serve") as (address, log):
        assert address, log
        yield address


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=world.CHROMIUM_ARGUMENTS
        )
        yield chromium.new_context()  # one for all, so that scripts are cached


@pytest.fixture
def page(browser):
    """Fails its test on any console message, script error, dialog or request to another host."""
    page, trouble = browser.new_page(), []
    page.set_default_timeout(15_000)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    ours = ("http://127.0.0.1:", "file:", "data:")
    page.on("request", lambda request: request.url.startswith(ours) or trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []
