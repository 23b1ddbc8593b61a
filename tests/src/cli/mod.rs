//! The `run`, `stubs`, `policy` and `inspect` commands, through the binary.

mod policy;
