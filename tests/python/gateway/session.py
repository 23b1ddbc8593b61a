"""A client of the sessions API that checks every response against the OpenAPI document."""

import re

import jsonschema

from .chat import tool

TOOLS = [
    tool("lookup", "Look up a record."),
    tool("refund", "Refund an order.", defer_loading=True),
]


def check_described(document, method, route, response):
    operation = document["paths"][route][method.lower()]
    failure = document["components"]["responses"]["Error"]
    described = operation["responses"][str(response.status)] if response.status < 300 else failure
    if content := described.get("content", {}).get("application/json"):
        jsonschema.validate(
            response.json, content["schema"] | {"components": document["components"]}
        )


class Session:
    def __init__(self, gateway, **setup):
        self.gateway, self.path = gateway, "/v1/sessions"
        self.document = gateway.send("GET", "/openapi.json").json
        self.created = self.send("POST", "", {"tools": TOOLS, **setup}).json
        self.path += f"/{self.created['id']}"

    def send(self, method, path, body=None, **options):
        response = self.gateway.send(method, self.path + path, body, **options)
        route = re.sub(r"session_\w+", "{id}", re.sub("files/.*", "files/{path}", self.path + path))
        check_described(self.document, method, route, response)
        return response

    def run(self, code, **fields):
        return self.send("POST", "/cells", {"code": code, **fields}).json

    def resume(self, *answers):
        results = [{"tool_use_id": made["id"], **answer} for made, answer in answers]
        return self.send("POST", "/resume", {"results": results}).json

    def answer(self, step, value):
        """Answers the step's first pending call."""
        return self.resume((step["pending"][0], {"value": value}))

    def cancel(self):
        return self.send("POST", "/cancel").json
