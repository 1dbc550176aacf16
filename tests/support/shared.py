"""One Gitea, Redis, PostgreSQL and kube-apiserver for the whole run, each started when a test first asks for it.

They belong to pytest's main process, which outlasts its xdist workers. A worker asks it for them over a Unix socket.
"""

import contextlib
import pickle
import threading
import traceback
from multiprocessing.connection import Client, Listener

import pytest
import redis

from tests.support.apiserver import start_apiserver
from tests.support.gitea import start_gitea
from tests.support.postgres import Postgres, start_postgres
from tests.support.redis import start_redis


@contextlib.contextmanager
def _start_postgres(_folder):
    with start_postgres() as server:
        yield Postgres(server.url)


# Each takes a folder, and yields what a test needs to reach the server, which must pickle.
STARTERS = {"apiserver": start_apiserver, "gitea": start_gitea, "postgres": _start_postgres, "redis": start_redis}


class SharedServers:
    """The main process's plugin."""

    def __init__(self):
        self._stack = contextlib.ExitStack()
        self._locks = {name: threading.Lock() for name in STARTERS}
        self._replies = {}
        self._listener = None

    def reply(self, name, folder):
        """The server, or why there is none. A start that failed is not tried again."""
        with self._locks[name]:
            if name not in self._replies:
                self._replies[name] = self._start(name, folder)
            return self._replies[name]

    def _start(self, name, folder):
        try:
            return pickle.dumps(("started", self._stack.enter_context(STARTERS[name](folder))))
        except pytest.skip.Exception as skip:
            return pickle.dumps(("skipped", skip.msg))
        except Exception:
            return pickle.dumps(("failed", traceback.format_exc()))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        if self._listener is None:
            self._listener = self._stack.enter_context(Listener(backlog=64))  # in a folder that only we may enter
            threading.Thread(target=self._accept, daemon=True).start()
        node.workerinput["shared_servers"] = self._listener.address

    def _accept(self):
        with contextlib.suppress(OSError):  # the run is over
            while True:
                threading.Thread(target=self._answer, args=(self._listener.accept(),), daemon=True).start()

    def _answer(self, connection):
        with contextlib.suppress(OSError, EOFError), connection:  # the worker was interrupted
            connection.send_bytes(self.reply(*connection.recv()))

    def pytest_unconfigure(self):
        self._stack.close()


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(SharedServers(), "shared_servers")


@pytest.fixture(scope="session")
def shared_server(pytestconfig, tmp_path_factory):
    """Gives a server by its name in STARTERS."""

    def ask(*question):
        if owner := pytestconfig.pluginmanager.get_plugin("shared_servers"):
            return owner.reply(*question)
        with Client(pytestconfig.workerinput["shared_servers"]) as connection:
            connection.send(question)
            return connection.recv_bytes()

    def server(name):
        outcome, value = pickle.loads(ask(name, tmp_path_factory.mktemp(name)))
        if outcome == "skipped":
            pytest.skip(value)
        if outcome == "failed":
            pytest.fail(f"{name} did not start:\n{value}", pytrace=False)
        return value

    return server


@pytest.fixture(scope="session")
def gitea(shared_server):
    server = shared_server("gitea")
    with server.client:
        yield server


@pytest.fixture(scope="session")
def _redis_server(shared_server):
    return shared_server("redis")


@pytest.fixture
def redis_url(_redis_server):
    """The URL of a Redis database that no test has used. Database 0 counts them."""
    with redis.Redis.from_url(_redis_server) as client:
        return f"{_redis_server.removesuffix('/0')}/{client.incr('databases')}"


@pytest.fixture(scope="session")
def _postgres_server(shared_server):
    return shared_server("postgres")


@pytest.fixture
def postgres_url(_postgres_server):
    """The postgresql:// URL of a new, empty database."""
    with _postgres_server.database() as url:
        yield url


@pytest.fixture(scope="module")
def apiserver(shared_server, request):
    """Other test files use it meanwhile, so give what you store a name of its own, or see `ApiServer.alone`."""
    server = shared_server("apiserver")
    with server.client, server.used_by(request.node.nodeid):
        yield server
