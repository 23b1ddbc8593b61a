"""Which rules the running cell has. `machine/protocol.rs` records their number with the cell.

A stored cell must replay as it ran, and may ask the host only what it asked then. So whatever
changes either is done only from some number on.

1. The first rules.
2. The last expression is the value, and is awaited if it is a coroutine. A certain failure comes
   before the first write. Arguments are converted. A tool leaves a builtin of its name usable.
   Advice may ask for the names of tools.
"""

FORGIVING = 2

current = FORGIVING
