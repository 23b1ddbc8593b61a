"""The API's description is whole, so that a client can be generated from it."""

import json
import re
from pathlib import Path

TEXT = (Path(__file__).parents[3] / "runtime/gateway/openapi.json").read_text(encoding="utf-8")


def test_every_reference_leads_to_a_component():
    components = json.loads(TEXT)["components"]
    defined = {f"#/components/{kind}/{name}" for kind in components for name in components[kind]}
    referred = set(re.findall(r'"\$ref": "([^"]+)"', TEXT))
    assert referred and referred <= defined


def test_no_two_operations_share_an_id():
    ids = re.findall(r'"operationId": "([^"]+)"', TEXT)
    assert ids and sorted(ids) == sorted(set(ids))
