//! The `toolcell` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(all(feature = "wasm", embeds_interpreter))]
    // SAFETY: whoever built this program named the output of `toolcell pack-interpreter`.
    unsafe {
        toolcell::precompiled::use_embedded(include_bytes!(env!("TOOLCELL_EMBED_INTERPRETER")));
    }
    toolcell_cli::main(std::env::args_os()).into()
}
