import pytest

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


@pytest.fixture(params=["anthropic", "openai"])
def gateway(request, serve):
    return serve(api=request.param)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
