"""Fixtures made of real parts, and the markers that sort the tests.

With DATABASE_URL set, the suite and its servers run on that PostgreSQL, in databases that they make and drop.
"""

import gc
import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from django.conf import settings

from secondkey import datadir
from secondkey.crashtest.rig import processes, services
from secondkey.crashtest.rig.endpoints import Destination, Receiver
from tests.support import browser as chromium
from tests.support.databases import create_database, drop_database
from tests.support.mail import SmtpSink
from tests.support.servers import ROOT, Server, migrate, sqlite_template

POSTGRES_URL = os.environ.get("DATABASE_URL", "")
_SLOW_FIXTURES = {"server_factory", "chromium_browser"}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_configure(config):
    """A server binds its port seconds after choosing it, so no two xdist workers may choose from the same ports."""
    if worker := getattr(config, "workerinput", None):
        own, count = int(worker["workerid"].removeprefix("gw")), worker["workercount"]
        processes._handed_out.update(port for port in range(2**16) if port % count != own % count)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)
    elsewhere = [item for item in items if _belongs_to_the_other_database(item)]
    config.hook.pytest_deselected(items=elsewhere)
    items[:] = [item for item in items if not _belongs_to_the_other_database(item)]


def pytest_collection_finish():
    """Python's collector would otherwise search the loaded modules and tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def _belongs_to_the_other_database(item):
    if item.get_closest_marker("postgres"):
        return not POSTGRES_URL
    return bool(POSTGRES_URL and item.get_closest_marker("once"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips counts that as a failure.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def needs_program(name):
    return services.find_program(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_modify_db_settings):
    """On SQLite each test process starts from a copy of a migrated file, since migrating takes ten seconds."""
    if not POSTGRES_URL:
        shutil.copy(migrated_sqlite(), settings.DATABASES["default"]["TEST"]["NAME"])
    return not POSTGRES_URL


def migrated_sqlite():
    cache = ROOT / ".pytest_cache" / "databases"
    cache.mkdir(parents=True, exist_ok=True)
    return sqlite_template(cache)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("SHARED_DATA") or ROOT.parent / "shared" / "data")
    return folder if folder.is_dir() else pytest.skip(f"the public test data is not at {folder} (set SHARED_DATA)")


@pytest.fixture(scope="session")
def server_factory(tmp_path_factory):
    """`with server_factory(env={...}) as server`, for fixtures of any scope.

    `embedded=True` keeps to SQLite in the PostgreSQL run, `migrated=False` leaves the database empty,
    `start=False` starts no process; `webs`, `workers` and `arguments` are as for a Deployment.
    """
    templates = {}

    def postgres_template():
        if "postgres" not in templates:
            templates["postgres"] = create_database(POSTGRES_URL)
            migrate(tmp_path_factory.mktemp("template"), templates["postgres"])
        return templates["postgres"]

    @contextmanager
    def make(*, embedded=False, migrated=True, start=True, **options):
        with ExitStack() as stack:
            if POSTGRES_URL and not embedded:
                needs_program("redis-server")
                options["database_url"] = create_database(POSTGRES_URL, postgres_template() if migrated else "")
                stack.callback(drop_database, POSTGRES_URL, options["database_url"])
            server = Server(tmp_path_factory.mktemp("server"), **options)
            stack.callback(server.close)
            if migrated and not server.database_url:
                shutil.copy(migrated_sqlite(), server.data_dir / datadir.DATABASE_FILE)
            if start:
                server.start()
            yield server

    yield make
    if templates:
        drop_database(POSTGRES_URL, templates["postgres"])


@pytest.fixture(scope="session")
def smtp():
    sink = SmtpSink()
    sink.start()
    yield sink
    sink.stop()


@pytest.fixture(scope="session")
def server(server_factory, smtp):
    """Shared by the whole session, so never stop it: take a workspace. Its mail goes to `smtp`."""
    with server_factory(env={"EMAIL_URL": smtp.url}) as running:
        yield running


@pytest.fixture
def start_server(server_factory):
    """A server of the test's own, to restart, kill or configure. Takes what `server_factory` takes."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(server_factory(**options))


@pytest.fixture
def receiver():
    with Receiver() as endpoint:
        yield endpoint


@pytest.fixture
def destination():
    with Destination() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def chromium_browser():
    """For one module only: while Playwright runs, its event loop keeps `asyncio.run` from working."""
    from playwright.sync_api import sync_playwright

    if not chromium.find_chromium():
        pytest.skip("Chromium is not installed (set CHROMIUM to its path)")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # That loop would also make Django refuse queries from this thread.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = chromium.launch(playwright)
        yield browser
        browser.close()


@pytest.fixture
def new_page(chromium_browser):
    """Opens pages with separate cookies. Takes Playwright's context options, such as `java_script_enabled`."""
    pages = []

    def make(**options):
        pages.append(chromium.open_page(chromium_browser, **options))
        return pages[-1]

    yield make
    for opened in pages:
        opened.context.close()


@pytest.fixture
def page(new_page):
    return new_page()
