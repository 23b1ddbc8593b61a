//! Stands in for the native engine in builds that lack it.

use std::path::Path;

use super::Engine;
use crate::{Error, Limits};

pub(crate) fn start(_: &Path, _: &[String], _: &Limits) -> Result<Box<dyn Engine>, Error> {
    let reason = match cfg!(feature = "native") {
        true => "the native engine needs Linux on x86-64 or ARM64: use the wasm engine here",
        false => "this build has no native engine: enable the cargo feature `native` of `toolcell`",
    };
    Err(Error::Engine(reason.into()))
}
