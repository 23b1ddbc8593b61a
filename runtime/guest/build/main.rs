//! Lists the sources for the native engine, and builds the image for the wasm engine.

#[cfg(feature = "image")]
mod bake;
#[cfg(feature = "image")]
mod fuse;
#[cfg(feature = "image")]
mod image;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

fn main() -> Result<()> {
    for input in ["build", "python", "wit"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    fs::write(out.join("sources.rs"), native_sources()?)?;
    #[cfg(feature = "image")]
    image::write(&out)?;
    Ok(())
}

/// A Rust expression for each file's path and text.
fn native_sources() -> Result<String> {
    let mut files = Vec::new();
    for folder in ["python/_toolcell", "python/_toolcell/native"] {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|kind| kind == "py") {
                let name = path.strip_prefix(Path::new("python"))?.to_owned();
                files.push((name, fs::read_to_string(&path)?));
            }
        }
    }
    files.sort();
    Ok(format!("&{files:?}"))
}
