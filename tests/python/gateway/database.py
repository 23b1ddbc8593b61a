"""A test's own store, seen from outside the gateway."""

import resource
import sqlite3
import subprocess
import uuid
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest


class Database:
    def stored_bytes(self):
        """The size of all journals and responses."""
        return int(self.ask("SELECT sum(length(journal) + length(response)) FROM steps"))


class SQLite(Database):
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:{path}"

    def ask(self, sql):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(sql).fetchall()[0][0]

    def run(self, sql):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            connection.execute(sql)

    @contextmanager
    def unwritable(self, gateway):
        """As on a full disk."""
        if not hasattr(resource, "prlimit"):
            pytest.skip("this system cannot change the limits of another process")
        limit = (gateway.process.pid, resource.RLIMIT_FSIZE)
        before = resource.prlimit(*limit)
        resource.prlimit(*limit, (1, before[1]))
        yield
        resource.prlimit(*limit, before)


def psql(url, statements):
    command = ["psql", "--quiet", "--no-psqlrc", "--no-align", "--tuples-only"]
    command += ["--set", "ON_ERROR_STOP=1", url]
    return subprocess.check_output(command, input=statements, text=True).strip()


class PostgreSQL(Database):
    def __init__(self, server):
        self.server, self.name = server, f"test_{uuid.uuid4().hex}"
        self.url = urlsplit(server)._replace(path=f"/{self.name}").geturl()
        psql(server, f"CREATE DATABASE {self.name}")

    def drop(self):
        psql(self.server, f"DROP DATABASE {self.name} WITH (FORCE)")

    def ask(self, sql):
        return psql(self.url, sql)

    run = ask

    def set(self, setting, value):
        """Ends the open connections, which would keep the old value."""
        psql(
            self.server,
            f"ALTER DATABASE {self.name} SET {setting} = '{value}';"
            " SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
            f" WHERE datname = '{self.name}'",
        )

    @contextmanager
    def unwritable(self, gateway):
        """As a hosted database is made when its disk is full."""
        self.set("default_transaction_read_only", "on")
        yield
        self.set("default_transaction_read_only", "off")
