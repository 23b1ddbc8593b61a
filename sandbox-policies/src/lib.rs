//! Limits and tool rules for toolcell sandboxes.
//!
//! A [`Policy`] is a preset (`default`, `strict` or `hosted`) or a TOML file that extends one:
//!
//! ```
//! let policy = toolcell_policies::Policy::from_toml(
//!     r#"
//!     extends = "strict"
//!
//!     [limits]
//!     cpu_seconds = 2
//!
//!     [[rules]]
//!     tools = "delete_*"
//!     allow = false
//!     "#,
//! )?;
//! assert_eq!(policy.limits.cpu_seconds, 2.0);
//! assert!(!policy.access("delete_user", false, true).allowed);
//! # Ok::<(), toolcell_policies::PolicyError>(())
//! ```

mod error;
mod limits;
mod load;
mod parse;
mod policy;
mod rules;
#[cfg(test)]
mod tests;
mod warning;

pub use error::PolicyError;
pub use limits::Limits;
pub use policy::Policy;
pub use rules::Access;
#[doc(hidden)]
pub use rules::Globs;
