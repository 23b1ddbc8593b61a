//! Writes stubs as Python source.

mod function;
mod module;
mod style;

pub(crate) use function::{Function, example};
pub(crate) use module::Module;
pub(crate) use style::Style;
