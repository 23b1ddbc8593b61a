//! OAuth for hosted servers: logging in, keeping the tokens, and renewing them.

mod discovery;
mod login;
mod store;
mod tokens;

pub use login::{Login, LoginError, LoginTarget};
pub(crate) use tokens::Tokens;
