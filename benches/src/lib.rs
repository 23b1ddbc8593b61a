//! The speed benchmarks' package. Its library is [`toolcell_tokens`] under the name that was released.

pub use toolcell_tokens::*;
