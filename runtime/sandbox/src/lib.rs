//! Run a model's Python script against tools, in sandboxed CPython.
