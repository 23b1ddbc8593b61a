//! The oldest CPU that published machine code runs on: x86-64-v3, any Armv8, or Apple's M1.

use std::env::consts::{ARCH, OS};

use wasmtime::Engine;

use super::settings::config;

/// Compiles for the baseline, whatever this CPU is. On a system that has no packages, it compiles
/// for this CPU.
pub(super) fn engine() -> wasmtime::Result<Engine> {
    let mut config = config();
    // Naming a target stops wasmtime from using all that this CPU has.
    match (ARCH, OS) {
        ("x86_64" | "aarch64", "linux") => config.target(&format!("{ARCH}-unknown-linux-gnu"))?,
        ("x86_64" | "aarch64", "macos") => config.target(&format!("{ARCH}-apple-darwin"))?,
        _ => return Engine::new(&config),
    };
    for (flag, _) in features() {
        // SAFETY: these flags only allow instructions, and wasmtime refuses to load code that was
        // allowed any that the CPU lacks.
        unsafe { config.cranelift_flag_enable(flag) };
    }
    Engine::new(&config)
}

pub(super) fn fits_this_cpu() -> bool {
    features().iter().all(|&(_, is_present)| is_present)
}

/// Cranelift's flag for each feature, and whether this CPU has it.
#[cfg(target_arch = "x86_64")]
fn features() -> Vec<(&'static str, bool)> {
    use std::arch::is_x86_feature_detected as has;
    vec![
        ("has_sse3", has!("sse3")),
        ("has_ssse3", has!("ssse3")),
        ("has_sse41", has!("sse4.1")),
        ("has_sse42", has!("sse4.2")),
        ("has_cmpxchg16b", has!("cmpxchg16b")),
        ("has_popcnt", has!("popcnt")),
        ("has_avx", has!("avx")),
        ("has_avx2", has!("avx2")),
        ("has_fma", has!("fma")),
        ("has_bmi1", has!("bmi1")),
        ("has_bmi2", has!("bmi2")),
        ("has_lzcnt", has!("lzcnt")),
    ]
}

/// Return addresses are signed, as wasmtime does by default on every such Mac.
#[cfg(all(target_arch = "aarch64", target_os = "macos"))]
fn features() -> Vec<(&'static str, bool)> {
    vec![
        ("sign_return_address", true),
        ("sign_return_address_with_bkey", true),
    ]
}

#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "aarch64", target_os = "macos")
)))]
fn features() -> Vec<(&'static str, bool)> {
    Vec::new()
}
