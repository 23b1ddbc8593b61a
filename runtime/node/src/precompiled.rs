//! The compiled interpreter that ships beside this module.

use napi::Result;
use napi_derive::napi;

use crate::errors;

#[napi]
pub fn look_beside(module: String) {
    toolcell::precompiled::look_beside(module.as_ref());
}

/// For `scripts/build.js`. It blocks for some seconds.
#[napi]
pub fn precompile(folder: String) -> Result<()> {
    (toolcell::precompiled::write(folder.as_ref()).map(drop)).map_err(errors::runtime)
}
