//! Tool definitions for toolcell: loading them, deciding who may call them, checking their input
//! and searching them.

mod error;
mod json;
mod list;
mod load;
mod schema;
mod search;
#[cfg(test)]
mod tests;
mod tool;

pub use error::{CatalogError, InputError};
pub use list::ToolList;
pub use search::{Fused, Ranker, RankerError, SearchError, SearchIndex};
pub use tool::Tool;
