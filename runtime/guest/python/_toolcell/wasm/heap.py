"""Fills the small gaps that the bake has left in the heap.

A session copies each page of the image that it writes to. Objects that go into scattered gaps
write to a page each, and objects that lie side by side share one.
"""

# The smallest chunk of the allocator, which is what `object()` takes.
_CHUNK = 16
# As in `build/fuse/allocator.wat`.
_LARGEST_LISTED, _LONGEST_LIST = 256, 64
_SMALLEST_GAP_TO_LEAVE = 64 << 10
_MOST_FILLERS = 400_000

_fillers: list[object] = []


def fill_small_gaps() -> None:
    _fillers[:] = [None] * _MOST_FILLERS
    count = 0
    for size in range(2, _LARGEST_LISTED, _CHUNK):
        for _ in range(_LONGEST_LIST):
            _fillers[count] = bytes(size)
            count += 1
    # The allocator finishes the gap that it is in, and then takes the others from the smallest up.
    start = previous = gaps = 0
    while count < _MOST_FILLERS and (gaps < 3 or previous - start < _SMALLEST_GAP_TO_LEAVE):
        _fillers[count] = filler = object()
        count += 1
        if id(filler) != previous + _CHUNK:
            start, gaps = id(filler), gaps + 1
        previous = id(filler)
    del _fillers[count:]
