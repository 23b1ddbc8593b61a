//! Tool definitions, validation and search for toolcell.
