//! Embeds the compiled interpreter in the binary, if `TOOLCELL_EMBED_INTERPRETER` is the absolute
//! path of what `toolcell pack-interpreter` wrote.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(embeds_interpreter)");
    println!("cargo::rerun-if-env-changed=TOOLCELL_EMBED_INTERPRETER");
    if std::env::var_os("TOOLCELL_EMBED_INTERPRETER").is_some_and(|path| !path.is_empty()) {
        println!("cargo::rustc-cfg=embeds_interpreter");
    }
}
