//! The native module of the toolcell Python package.
