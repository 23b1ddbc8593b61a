//! Bakes a component in which Python has started, then fuses it into one module.

use std::{fs, path::Path};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::{bake, fuse};

pub(crate) fn write(out: &Path) -> Result<()> {
    let component = baked_component(out)?;
    println!("cargo::rerun-if-env-changed=TOOLCELL_COUNTING_IMAGE");
    let counts = std::env::var_os("TOOLCELL_COUNTING_IMAGE").is_some();
    let image = zstd::encode_all(&fuse::fuse(&component, counts)?[..], 3)?;
    fs::write(out.join("image.sha256"), Sha256::digest(&image))?;
    fs::write(out.join("image.wasm.zst"), image)?;
    Ok(())
}

/// The bake takes most of a minute, so profiles and `cargo clippy` share its result.
fn baked_component(out: &Path) -> Result<Vec<u8>> {
    let sources = bake::Sources::collect()?;
    let target = out
        .ancestors()
        .find(|dir| dir.join("CACHEDIR.TAG").exists());
    let shared = target.unwrap_or(out).join("toolcell-bake");
    let saved = shared.join(format!("{}.wasm", sources.fingerprint()));
    if let Ok(component) = fs::read(&saved) {
        return Ok(component);
    }

    let baked = bake::bake(&sources, out)?;
    let component = fs::read(&baked)?;
    let _ = fs::remove_dir_all(&shared);
    fs::create_dir_all(&shared)?;
    fs::rename(baked, saved)?;
    Ok(component)
}
