"""Health checks of 50 endpoints, each with a small result."""

from typing import TypedDict

from taskkit import rng, tool

PROMPT = """Check every production endpoint. Which ones do not answer with status 200 within 500 ms?
Reply with a sorted JSON array of their names."""
SEARCHES = ["list endpoints and check their health"]


class Health(TypedDict):
    endpoint: str
    status: int
    latency_ms: int


SERVICES = "auth cart search billing media mail orders stock reviews gateway"
names = [f"{it}-{zone}" for it in SERVICES.split() for zone in ("us", "eu", "ap", "sa", "af")]
faulty = rng.sample(names, 6)
health: dict[str, Health] = {
    name: {
        "endpoint": name,
        "status": 503 if name in faulty[:3] else 200,
        "latency_ms": rng.randint(600, 3000) if name in faulty[3:] else rng.randint(8, 480),
    }
    for name in names
}


@tool
def list_endpoints(environment: str) -> list[str]:
    """List the names of the endpoints in an environment, such as production."""
    return names if environment == "production" else []


@tool
def check_health(endpoint: str) -> Health:
    """Probe one endpoint and report its HTTP status and latency."""
    return health[endpoint]


def expected() -> object:
    return sorted(faulty)
