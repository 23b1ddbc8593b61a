//! The CPython image that toolcell runs scripts in.
