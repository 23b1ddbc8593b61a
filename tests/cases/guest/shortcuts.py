# The image replaces some of CPython's and libc's functions. Each is checked against another way.
import random
import re
from fractions import Fraction

draw = random.Random(3)


class Text(str):
    pass


class Number(int):
    def __str__(self):
        return "number"


for number in [
    *range(-3, 1100),
    *(10**n + k for n in range(21) for k in (-1, 0)),
    2**30 - 1,
    2**30,
]:
    assert str(number) == f"{number}" == repr(number)
    assert int(repr(number)) == int(f" {number}") == number
assert (str(True), str(Number(12)), str(7 - 7)) == ("True", "number", "0")
assert [int("007"), int("1_0"), int("٤٢"), int("11", 2), int(Text("12"))] == [7, 10, 42, 3, 12]
for text in ["", "1/", ":", "1 1", "1\0"]:
    try:
        int(text)
    except ValueError:
        continue
    raise AssertionError(text)

for _ in range(20_000):
    places = draw.randrange(17)
    near_a_half = (draw.randrange(-(10**6), 10**6) + 0.5) / 10**places
    for real in (near_a_half, draw.uniform(-1, 1) * 10 ** draw.randrange(-8, 18)):
        assert round(real, places) == float(round(Fraction(real), places)), (real, places)
assert repr([round(-0.001, 2), round(2.675, 2), round(float("nan"), 1), round(1e308, 3)]) == (
    "[-0.0, 2.67, nan, 1e+308]"
)
assert (round(25.0, -1), round(2.5), round(1.26, True), round(1.5, None)) == (20.0, 2, 1.3, 2)

parts = ["", "a", "abc" * 30, "é", "€", Text("sub")]
for left in parts:
    for right in parts:
        assert left + right == "".join([left, right]) and type(left + right) is str

for _ in range(6000):
    letters = draw.choice(["ab,", "\0,\n", "a" * 30 + ",\n", "a\n\t\x0e\x1b\x1f", "é,\n"])
    letters += draw.choice(["", "", draw.choice("\v\f\r\x1c\x1d\x1e")])
    text = "".join(draw.choices(letters, k=draw.randrange(70)))
    for separator in (",", "\0", "\n", "ab"):
        assert text.split(separator) == Text(text).split(separator) == re.split(separator, text)
    assert text.split(",", 2) == re.split(",", text, maxsplit=2)
    lines = re.split("\r\n|[\n-\r\x1c-\x1e]", text)
    assert text.splitlines() == (lines if lines[-1] else lines[:-1]), text
    assert "".join(text.splitlines(keepends=True)) == text

pattern = bytes(range(1, 201))
for size in range(100):
    for shift in (1, 7, 40):
        up, down = bytearray(pattern), bytearray(pattern)
        memoryview(up)[shift : shift + size] = memoryview(up)[:size]
        memoryview(down)[:size] = memoryview(down)[shift : shift + size]
        assert list(up) == [
            *range(1, shift + 1),
            *range(1, size + 1),
            *range(shift + size + 1, 201),
        ]
        assert list(down) == [*range(shift + 1, shift + size + 1), *range(size + 1, 201)]
    assert list(b"\7" * size) == [7] * size and list(bytes(size)) == [0] * size
    start = pattern[:size]
    assert start + b"\1\xff" < start + b"\x80\0" and start + b"x" == pattern[:size] + b"x"
    assert pattern.find(size + 1) == size and pattern.find(size + 1, 0, size) == -1

# Blocks of every small size, grown, shrunk and freed in any order, keep what they hold.
blocks = {}
for turn in range(150_000):
    key, size = draw.randrange(6000), draw.randrange(700)
    block = blocks.pop(key, bytearray())
    assert block.count(key % 251) == len(block)
    if turn % 3:
        block[size:] = b""
        block += bytes([key % 251]) * (size - len(block))
        blocks[key] = block

# What small objects of one size have freed serves any other size.
for size in (200, 400, 200_000):
    many = [bytes(size) for _ in range(300_000_000 // size)]
    del many
