import pytest

from .database import PostgreSQL, SQLite
from .file_store import Bucket, Folder
from .process import Gateway
from .upstream import Upstream


@pytest.fixture
def upstream():
    model = Upstream()
    yield model
    model.close()


@pytest.fixture
def serve(toolcell_binary, tmp_path, upstream):
    """Starts gateways in front of the scripted upstream. They share a store."""
    started = []

    def start(*flags, api="anthropic", **options):
        model = ["--upstream", upstream.url, "--upstream-api", api] if api else []
        started.append(Gateway(toolcell_binary, tmp_path, *model, *flags, **options))
        return started[-1]

    yield start
    for gateway in started:
        gateway.kill()


@pytest.fixture
def before(serve):
    """Starts a gateway in front of a provider, and stops the provider after the test."""
    providers = []

    def start(provider, *flags, **options):
        providers.append(provider)
        model = ["--upstream", provider.url, "--upstream-api", provider.api]
        return serve(*model, *flags, api=None, **options)

    yield start
    for provider in providers:
        provider.close()


@pytest.fixture(params=["anthropic", "openai"])
def gateway(request, serve):
    return serve(api=request.param)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


@pytest.fixture
def own_postgres(postgres):
    made = PostgreSQL(postgres)
    yield made
    made.drop()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A store that no other test uses, so it can be measured and broken."""
    if request.param == "postgres":
        return request.getfixturevalue("own_postgres")
    return SQLite(tmp_path / "store.db")


@pytest.fixture(params=["folder", "bucket"])
def stored(request, serve, tmp_path):
    """SQLite with its default folder, or PostgreSQL with a bucket. `start` gives a replica."""
    if request.param == "folder":
        return Folder(serve, SQLite(tmp_path / "store.db"))
    bucket = request.getfixturevalue("s3")
    return Bucket(serve, request.getfixturevalue("own_postgres"), bucket)


@pytest.fixture
def policy(tmp_path):
    """Writes a policy with these limits, and returns its path."""

    def write(rules="", **limits):
        lines = [f"{name} = {value}" for name, value in limits.items()]
        path = tmp_path / "policy.toml"
        path.write_text("\n".join(["[limits]", *lines, rules]))
        return path

    return write
