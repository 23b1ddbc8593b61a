"""PostgreSQL databases of a test's own."""

import subprocess
import uuid
from urllib.parse import urlsplit


def psql(url, statements):
    command = ["psql", "--quiet", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", url]
    subprocess.run(command, input=statements, text=True, stdout=subprocess.DEVNULL, check=True)


def new_database(url):
    """The URL of an empty database on the same server."""
    name = f"test_{uuid.uuid4().hex}"
    psql(url, f"CREATE DATABASE {name}")
    return urlsplit(url)._replace(path=f"/{name}").geturl()
