"""`image` and `document` blocks that name a file."""

import base64

import anthropic
import pytest

from .chat import WEATHER, Chat, sdk
from .upstream import call, text

PNG, PDF = b"\x89PNG\r\n\x1a\n\xff", b"%PDF-1.7\n\xfe"


def naming(kind, id, **fields):
    return {"type": kind, "source": {"type": "file", "file_id": id}, **fields}


def upload(gateway, name, data, key="test-key"):
    return sdk(gateway, key).files.upload(file=(name, data)).id


def encoded(media_type, data):
    return {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}


def test_the_model_is_sent_what_a_block_with_the_bytes_gives(gateway, upstream, stream):
    files = {"a.png": PNG, "a.pdf": PDF, "a.txt": "\ufeffcafé\r\n".encode()}
    by_id = [{"type": "file", "file_id": upload(gateway, *file)} for file in files.items()]
    plain = {"type": "text", "media_type": "text/plain", "data": "café\r\n"}
    inline = [encoded("image/png", PNG), encoded("application/pdf", PDF), plain]
    asked = call("weather", {"key": "Oslo"})
    for png, pdf, txt in [by_id, inline]:
        image = {"type": "image", "source": png}
        documents = [{"type": "document", "source": one, "title": "T"} for one in (pdf, txt)]
        upstream.play([text("Seen.")])
        chat = Chat(gateway, [WEATHER], stream)
        chat.messages = [
            {"role": "user", "content": [image, *documents, text("Look.")]},
            {"role": "assistant", "content": [asked]},
        ]
        chat.say([{"type": "tool_result", "tool_use_id": asked["id"], "content": [image]}])
    assert upstream.requests[0] == upstream.requests[1]
    assert upstream.bodies[0].count(base64.b64encode(PNG).decode()) == 2


def test_an_image_within_a_document_within_a_result(serve, upstream):
    gateway = serve()
    upstream.play([call("weather", {"key": "Oslo"})], [text("Seen.")])
    chat = Chat(gateway, [WEATHER])
    chat.say()
    image = naming("image", upload(gateway, "a.png", PNG))
    chat.answer([{"type": "document", "source": {"type": "content", "content": [image]}}])
    (result,) = upstream.requests[1]["messages"][-1]["content"]
    assert result["content"][0]["source"]["content"][0]["source"] == encoded("image/png", PNG)


def test_tokens_are_counted_with_the_file(serve):
    gateway = serve(api="openai")
    content = [naming("document", upload(gateway, "a.txt", b"many words " * 500))]
    messages = [{"role": "user", "content": content}]
    assert sdk(gateway).messages.count_tokens(model="m", messages=messages).input_tokens > 1000


def test_a_file_that_cannot_be_shown_is_refused_before_the_model_is_asked(serve, upstream, stream):
    gateway = serve("--max-body-mib", 1)
    half = naming("document", upload(gateway, "a.txt", b"x" * 600_000))

    def refusal(*content):
        with pytest.raises(anthropic.APIStatusError) as raised:
            Chat(gateway, [], stream).say(list(content))
        return raised.value.status_code, raised.value.body["error"]["message"]

    for content, status, reason in [
        ([naming("image", upload(gateway, "a.pdf", PDF))], 400, "is application/pdf"),
        ([naming("document", upload(gateway, "a.png", PNG))], 400, "is image/png"),
        ([naming("document", upload(gateway, "a.txt", "é".encode("utf-16")))], 400, "UTF-8"),
        ([half, half], 413, "1 MiB in all"),
        ([naming("image", "file_unknown")], 404, "not found"),
    ]:
        got, message = refusal(*content)
        assert got == status and reason in message
    foreign = naming("image", upload(gateway, "a.png", PNG, key="other"))
    assert refusal(foreign) == refusal(naming("image", "file_unknown"))
    assert upstream.requests == []


def test_a_file_of_anthropics_own_is_left_to_it(serve, upstream):
    block = naming("image", "file_011CPMxVD3fHLUhvTqtsQA5w")
    upstream.play([text("Seen.")])
    Chat(serve(), []).say([block])
    assert upstream.requests[0]["messages"][0]["content"] == [block]
    with pytest.raises(anthropic.NotFoundError):
        Chat(serve(api="openai"), []).say([block])
