# The host does the work of `json` for plain data. Its results must be the library's own.
import collections
import enum
import io
import random
import struct

from _toolcell.wasm import quick_json

draw = random.Random(5)
LETTERS = 'ab_Z9 "\\/\b\f\n\r\t\0\x1f\x7f\x80é€\u2028\uffff😀'
KEYS = ["id", "name", "", "é", "a b", "k" * 50, "k" * 300, 7, -1]


def number():
    kind = draw.randrange(4)
    if kind == 0:
        return draw.choice([-1, 1]) * draw.getrandbits(draw.choice([0, 8, 30, 31, 32, 64, 120]))
    return (
        draw.choice([-1, 1]) * draw.uniform(1, 10) * 10 ** draw.randrange(-4, 14) // 2**-20 / 2**20
    )


def value(depth):
    kind = draw.randrange(8 if depth else 5)
    if kind < 2:
        return number()
    if kind == 2:
        return "".join(draw.choices(draw.choice([LETTERS, "abc"]), k=draw.randrange(12)))
    if kind < 5:
        return draw.choice([None, True, False, "same", 0.0, -0.0, 2**-10, 0.1])
    items = [value(depth - 1) for _ in range(draw.randrange(6))]
    if kind == 5:
        return draw.choice([list, tuple])(items)
    members = {draw.choice(KEYS): item for item in items}
    members.pop("name", None)
    return members


def outcome(function, *args, **options):
    try:
        return repr(function(*args, **options))
    except Exception as error:
        return repr(error)


def check_loads(text):
    assert outcome(json.loads, text) == outcome(json.JSONDecoder().decode, text), text


def check_dumps(data, **options):
    expected = outcome(lambda: json.JSONEncoder(**options).encode(data))
    assert outcome(json.dumps, data, **options) == expected, (data, options)


STYLES = [
    {},
    {"indent": 2, "default": str},
    {"indent": 0, "ensure_ascii": False},
    {"separators": (",", ":"), "sort_keys": True},
    {"indent": 1, "separators": (", ", ":")},
    {"indent": "\t"},
    {"separators": (";", "=")},
    {"allow_nan": False, "skipkeys": True},
]
written_by_host = read_by_host = 0
for _ in range(300):
    data = [value(4) for _ in range(3)]
    for style in STYLES:
        check_dumps(data, **style)
    text = json.JSONEncoder(**draw.choice(STYLES[:3])).encode(data).ljust(400)
    check_loads(text)
    cut = draw.randrange(len(text.rstrip()))
    check_loads(text[:cut] + draw.choice(["", *'"\\,:[]{}0-.eE \0']) + text[cut + 1 :])
    written_by_host += bool(quick_json._plain_text(data, {}))
    read_by_host += bool(quick_json._ask(quick_json._LOADS, text.encode()))
assert written_by_host > 250 and read_by_host > 250, (written_by_host, read_by_host)

for _ in range(3000):
    (anything,) = struct.unpack("d", draw.randbytes(8))
    check_dumps([anything, draw.uniform(-1, 1) * 10 ** draw.randrange(-6, 18)])
    check_loads(f"[{anything!r}, {draw.random():.25f}e{draw.randrange(-330, 330)}]".ljust(400))


class Point:
    def __init__(self):
        self.x = 1


circle, deep = [], []
circle.append(circle)
for _ in range(500):
    deep = [deep]
for odd in [
    *(float("nan"), float("inf"), 1e15, 1e16, 1e-4, 9.9e-5, 2**200, "\ud83d", "\ud83d\ude00"),
    *({1.5: 1}, {None: 1}, {True: 1}, {(1,): 1}, {"b": 1, "a": 2, "é": 3}, {2: 1, 10: 2}),
    *(enum.IntEnum("E", "a").a, collections.OrderedDict(a=1), collections.Counter("aab")),
    *(vars(Point()), {1}, b"", circle, deep, "x" * 2_000_000, dict.fromkeys(range(50_000))),
]:
    for style in STYLES[:4]:
        check_dumps([odd], **style)

for odd in [
    *(
        "NaN",
        "-0",
        "-0.0",
        "1E400",
        "9" * 38,
        "9" * 39,
        '"\\ud83d"',
        '"\\ud83d\\u0041"',
        '"\ud83d"',
    ),
    *(
        '{"a": 1, "b": 2, "a": 3}',
        "[" * 500 + "]" * 500,
        '"%s"' % ("x" * 2_000_000),
        " 1",
        "1 2",
        "",
    ),
]:
    check_loads(odd)
    check_loads(odd.ljust(400))

# Long enough to take many slices.
rows = [{"id": n, "tags": ["a", str(n % 5000)], "share": n / 8 + 1} for n in range(60_000)]
file = io.StringIO(json.dumps(rows))
assert file.getvalue() == json.JSONEncoder().encode(rows)
copy = json.load(file)
assert copy == rows and copy[0]["tags"] is not copy[5000]["tags"]
assert json.loads("[1.5]".ljust(400), parse_float=str) == ["1.5"]
assert json.dumps(obj=[1]) == "[1]" and json.dumps.__module__ == "json"
