"""A fresh database on each server that `.ci/databases` started."""

import os
import sqlite3
import uuid
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa

SERVERS = {"postgres": "DAOZHANG_TEST_POSTGRES", "mysql": "DAOZHANG_TEST_MYSQL"}
ALL_DATABASES = ("sqlite", *SERVERS)


def copy_sqlite(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


@contextmanager
def fresh_database(kind, directory):
    if kind == "sqlite":
        yield f"sqlite:///{directory / 'ledger.db'}"
        return
    if SERVERS[kind] not in os.environ:
        pytest.skip(f"set {SERVERS[kind]} to a server's URL; .ci/databases starts one")
    name = f"test_{uuid.uuid4().hex}"
    server = sa.create_engine(
        os.environ[SERVERS[kind]], isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield server.url.set(database=name).render_as_string(hide_password=False)
    finally:
        with server.connect() as connection:
            force = " WITH (FORCE)" if kind == "postgres" else ""
            connection.exec_driver_sql(f"DROP DATABASE {name}{force}")
