"""A conversation through the official SDK, and the tools that the tests share."""

import anthropic

CODE = {"type": "code_execution_20260120", "name": "code_execution"}
BM25 = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
REGEX = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
FROM_CODE = {"allowed_callers": ["code_execution_20260120"]}


def tool(name, description="", **fields):
    schema = {"type": "object", "properties": {"key": {"type": "string"}}}
    return {"name": name, "description": description, "input_schema": schema, **fields}


LOOKUP = tool("lookup", "Look up a record.", **FROM_CODE)
WEATHER = tool("weather", "The forecast for a city.")


def sdk(gateway, key="test-key", retries=0):
    return anthropic.Anthropic(base_url=gateway.url, api_key=key, max_retries=retries)


def kinds(message):
    return [block.type for block in message.content]


def calls(message):
    return [block for block in message.content if block.type == "tool_use"]


def output(message):
    """The last script result in a message."""
    return [b.content for b in message.content if b.type == "code_execution_tool_result"][-1]


class Chat:
    def __init__(self, gateway, tools=(CODE, LOOKUP), stream=False, retries=0, **fields):
        self.client, self.stream = sdk(gateway, retries=retries), stream
        self.fields = {"model": "m", "max_tokens": 1000, "tools": list(tools), **fields}
        self.messages, self.container, self.last = [], None, None

    def request(self):
        container = {"container": self.container} if self.container else {}
        return {**self.fields, **container, "messages": list(self.messages)}

    def send(self):
        if self.stream:
            with self.client.messages.stream(**self.request()) as events:
                self.last = events.get_final_message()
        else:
            self.last = self.client.messages.create(**self.request())
        content = [block.model_dump(warnings=False) for block in self.last.content]
        self.messages.append({"role": "assistant", "content": content})
        self.container = self.last.container.id if self.last.container else self.container
        return self.last

    def say(self, content="Go."):
        self.messages.append({"role": "user", "content": content})
        return self.send()

    def prepare(self, *results):
        """Adds results for the waiting calls, as content or as fields, and returns the request."""
        blocks = [
            {"type": "tool_result", "tool_use_id": made.id}
            | (result if isinstance(result, dict) else {"content": result})
            for made, result in zip(calls(self.last), results, strict=True)
        ]
        self.messages.append({"role": "user", "content": blocks})
        return self.request()

    def answer(self, *results):
        self.prepare(*results)
        return self.send()
