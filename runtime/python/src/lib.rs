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
mod plain;
mod policy;
mod session;
mod spans;
mod step;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::{ffi::OsString, io::Write, path::PathBuf};

    use pyo3::{exceptions::PyOSError, prelude::*};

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

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // A module that is linked into the interpreter has no file.
        if let Ok(file) = module.filename() {
            toolcell::precompiled::look_beside(&file.extract::<PathBuf>()?);
        }
        Ok(())
    }

    /// For the build backend: compiles the interpreter into `folder`, and gives the file's path.
    #[pyfunction]
    fn precompile(py: Python<'_>, folder: PathBuf) -> PyResult<OsString> {
        py.detach(|| toolcell::precompiled::write(&folder))
            .map(PathBuf::into_os_string)
            .map_err(|error| PyOSError::new_err(error.to_string()))
    }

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
