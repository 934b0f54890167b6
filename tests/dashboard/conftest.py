import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Experiment, chromium, guarded_server

# Only a limit: a check passes as soon as it holds, and a busy machine can be slow.
expect.set_options(timeout=30_000)


# By module, as Playwright keeps an event loop running that other tests' asyncio.run would meet.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def context(browser):
    """Tests share its cache of scripts. A key is gone with the tab that held it."""
    with browser.new_context(has_touch=True) as context:
        yield context


@pytest.fixture
def page(context):
    """A tab that fails its test on a script error, a policy violation or an outside request."""
    faults = []

    def on_console(message):
        # Chromium logs every refusal by the server, and tests cause those on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def on_error(fault):
        faults.append(fault.error)

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith("http://127.0.0.1:"):
            faults.append(request.url)

    listeners = {"console": on_console, "request": on_request, "weberror": on_error}
    for event, listener in listeners.items():
        context.on(event, listener)
    yield context.new_page()
    for tab in context.pages:
        tab.close()
    for event, listener in listeners.items():
        context.remove_listener(event, listener)
    assert faults == []


@pytest.fixture
def experiment(server):
    return Experiment(server)


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """A server that tests share, with the keys admin-key, read-key and client-key."""
    with guarded_server(tmp_path_factory.mktemp("keyed")) as server:
        yield server


@pytest.fixture
def guarded(tmp_path):
    """Such a server of the test's own."""
    with guarded_server(tmp_path) as server:
        yield server
