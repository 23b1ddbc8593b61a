//! A Messages API gateway that runs code execution in toolcell.
