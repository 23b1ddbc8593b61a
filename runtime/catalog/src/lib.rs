//! Tool definitions for toolcell: loading them, deciding who may call them, checking their input
//! and searching them.

mod error;
mod list;
mod load;
mod message;
mod schema;
mod search;
#[cfg(test)]
mod tests;
mod tool;

pub use error::{CatalogError, InputError, RankerError, SearchError};
pub use list::ToolList;
#[doc(hidden)]
pub use schema::{Conversions, References, Target};
pub use search::{Fused, Query, Ranker, SearchIndex};
pub use tool::Tool;
