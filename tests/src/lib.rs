//! End-to-end tests of toolcell.
