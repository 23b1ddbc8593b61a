//! The native module of the toolcell Python package.
//!
//! It only translates. What a user sees is declared in `toolcell/_native.pyi`, and tools are called
//! from Python, so that they run on the caller's event loop.

mod call;
mod catalog;
mod driver;
mod errors;
mod mcp;
mod operation;
mod policy;
mod session;
mod spans;
mod step;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::{ffi::OsString, io::Write};

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        call::{Call, Reply},
        catalog::Catalog,
        driver::Driver,
        mcp::{Config, Servers},
        operation::{Operation, Wakeups},
        policy::Policy,
        session::{Runtime, Session, inspect},
        spans::SpanFormat,
        step::{CellResult, Step, Usage},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `toolcell` command and gives its exit code.
    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<OsString>, python: OsString) -> u8 {
        if !python.is_empty() {
            toolcell_cli::set_default_python(python.into());
        }
        py.detach(|| {
            let code = toolcell_cli::main(args);
            // Rust does this only when it owns the process.
            let _ = std::io::stdout().flush();
            code
        })
    }
}
