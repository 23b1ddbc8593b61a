//! Limits and tool rules for toolcell sandboxes.
