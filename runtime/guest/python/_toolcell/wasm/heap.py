"""Arranges the heap so that a session writes to few pages of the image, since it copies each."""

import gc
import re
import types

# The smallest chunk of the allocator, which is what `object()` takes.
_CHUNK = 16
_SMALLEST_GAP_TO_LEAVE = 64 << 10
_MOST_FILLERS = 400_000
_MOST_IMAGE_BYTES = 32 << 20

_LASTING_TYPES = (
    *(type, dict, tuple, frozenset, str, bytes, int, float, property, re.Pattern),
    *(types.ModuleType, types.FunctionType, types.CodeType, types.CellType),
    *(types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, classmethod, staticmethod),
)

_kept: list[object] = []


def list_lasting_objects() -> None:
    """For `build/fuse/immortal.rs`, which finds the tuple by the address after a mark."""
    unseen, found = gc.get_objects(), []
    # A bit for each 8 bytes of memory. A set would leave megabytes of free space in the image.
    seen = bytearray(_MOST_IMAGE_BYTES // 64)
    while unseen:
        item = unseen.pop()
        byte, bit = divmod(id(item) // 8, 8)
        if not seen[byte] >> bit & 1:
            seen[byte] |= 1 << bit
            unseen += item.co_consts if type(item) is types.CodeType else gc.get_referents(item)
            if issubclass(type(item), _LASTING_TYPES):
                found.append(item)
    lasting = tuple(found)
    mark = bytearray(b"lasting objects at ")
    mark[0] = ord("L")  # So that only this copy matches.
    mark += id(lasting).to_bytes(4, "little")
    _kept.extend([lasting, mark])


def fill_small_gaps() -> None:
    """Objects in scattered gaps write to a page each, and those side by side share one."""
    fillers: list[object] = [None] * _MOST_FILLERS
    # The allocator finishes the gap that it is in, and then takes the others from the smallest up.
    count = start = previous = gaps = 0
    while count < _MOST_FILLERS and (gaps < 3 or previous - start < _SMALLEST_GAP_TO_LEAVE):
        fillers[count] = filler = object()
        count += 1
        if id(filler) != previous + _CHUNK:
            start, gaps = id(filler), gaps + 1
        previous = id(filler)
    del fillers[count:]
    _kept.append(fillers)
