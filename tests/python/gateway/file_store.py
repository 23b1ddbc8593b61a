"""A test's own file store, seen from outside the gateway, and raw requests for files and skills."""

import re
import subprocess
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from .session import check_described

BOUNDARY = "4f1c9a7be2d05368"
MULTIPART = {"content-type": f"multipart/form-data; boundary={BOUNDARY}"}
END = f"--{BOUNDARY}--\r\n".encode()


class FileStore:
    def is_empty(self):
        return not self.sizes() and int(self.database.ask("SELECT count(*) FROM blobs")) == 0

    def as_if_generated(self):
        """Makes the uploads downloadable, so that any bytes can be read back."""
        self.database.ask("UPDATE files SET downloadable = 1 RETURNING id")


class Folder(FileStore):
    def __init__(self, serve, database):
        self.serve, self.database = serve, database
        self.path = Path(f"{database.path}-files")

    def start(self, *flags, **options):
        return self.serve(*flags, store=self.database.url, **options)

    def sizes(self):
        try:
            return [path.stat().st_size for path in self.path.rglob("*") if not path.is_dir()]
        except FileNotFoundError:  # it was removed meanwhile
            return self.sizes()


class Bucket(FileStore):
    def __init__(self, serve, database, url):
        self.serve, self.database, self.server = serve, database, urlsplit(url)
        self.prefix = uuid.uuid4().hex
        self.endpoint = f"http://127.0.0.1:{self.server.port}"
        self.env = {
            "TOOLCELL_FILE_STORE": f"s3:/{self.server.path}/{self.prefix}",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.server.username,
            "AWS_SECRET_ACCESS_KEY": self.server.password,
        }

    def start(self, *flags, **options):
        return self.serve(*flags, store=self.database.url, env=self.env, **options)

    def sizes(self):
        command = ["curl", "--silent", "--fail", "--noproxy", "*"]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += ["--user", f"{self.server.username}:{self.server.password}"]
        command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        url = f"{self.endpoint}{self.server.path}?list-type=2&prefix={self.prefix}"
        listing = subprocess.check_output([*command, url], text=True)
        return [int(size) for size in re.findall(r"<Size>(\d+)</Size>", listing)]


def head(name, filename=None, content_type=None):
    """The lines before a part's bytes."""
    lines = f'--{BOUNDARY}\r\ncontent-disposition: form-data; name="{name}"'
    lines += f'; filename="{filename}"' if filename is not None else ""
    lines += f"\r\ncontent-type: {content_type}" if content_type else ""
    return f"{lines}\r\n\r\n".encode()


def part(name, data, filename=None, content_type=None):
    return head(name, filename, content_type) + data + b"\r\n"


def send(gateway, method, path, *parts, beta=None, key="test-key"):
    """Sends the parts as a form, and checks the response against the OpenAPI document."""
    headers = (MULTIPART if parts else {}) | ({"anthropic-beta": beta} if beta else {})
    body = b"".join([*parts, END]) if parts else None
    response = gateway.send(method, path, body, key=key, headers=headers)
    route = re.sub(r"^(/v1/\w+)/[^/]+", r"\1/{id}", path.partition("?")[0])
    route = re.sub(r"versions/[^/]+", "versions/{version}", route)
    check_described(gateway.send("GET", "/openapi.json").json, method, route, response)
    return response


def begin_upload(gateway, size):
    """A connection on which an upload of `size` bytes has got as far as the first of them."""
    start = head("file", "large.bin")
    connection = gateway.connect()
    connection.putrequest("POST", "/v1/files")
    length = len(start) + size + len(b"\r\n" + END)
    for name, value in (MULTIPART | {"x-api-key": "test-key", "content-length": length}).items():
        connection.putheader(name, value)
    connection.endheaders(start)
    return connection
