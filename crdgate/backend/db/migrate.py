"""Brings the database to the newest schema. Any number of processes may do so at once."""

import fcntl
from contextlib import ExitStack
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from crdgate.backend.db import Store
from crdgate.core.errors import CouldNotRun

ADVISORY_LOCK = int.from_bytes(b"crdgate")


def migrate(store: Store) -> None:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        with ExitStack() as stack:
            if store.engine.name == "sqlite":
                if (database := store.engine.url.database) in (None, "", ":memory:"):
                    raise CouldNotRun("setting database_url must name a file: several processes share the database")
                # SQLite's own lock does not cover the first switch to write-ahead logging.
                fcntl.flock(stack.enter_context(open(f"{database}.lock", "a")), fcntl.LOCK_EX)
            connection = stack.enter_context(store.writer.begin())
            if store.engine.name == "postgresql":
                connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except (DBAPIError, OSError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise CouldNotRun(f"cannot open the database (settings database_url, data_dir): {cause}") from None
    except CommandError as error:
        raise CouldNotRun(f"the database was written by a newer crdgate: {error}") from None
