//! The token-savings harness and speed benchmarks of toolcell.
