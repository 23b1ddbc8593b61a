//! The toolcell command.
