//! Fuses componentize-py's dynamically linked modules into one core module.
//!
//! Linked at run time, they cost a millisecond an instance, reach each other through a table, and
//! load every address from a global. Fused, addresses are constants, calls are direct, the table
//! fills lazily, and the C library's system calls can be handed to the host.

mod emit;
mod link;
mod translate;

use anyhow::Result;

use link::{Body, Program};

/// The C functions that the host implements. Nothing else leaves the guest: WASI's own imports trap.
const SYSTEM_CALLS: &str = "
    open openat __wasilibc_open_nomode close read write writev pread pwrite lseek __wasilibc_tell
    fstat stat lstat fstatat access faccessat fcntl ioctl isatty ftruncate truncate
    fsync fdatasync posix_fadvise futimens utimensat utimes
    mkdir mkdirat rmdir unlink unlinkat rename renameat chdir getcwd opendir readdir closedir
    link symlink symlinkat readlink readlinkat
    clock_gettime clock_getres clock_nanosleep nanosleep time gettimeofday clock times
    pthread_cond_wait select poll getentropy _exit _Exit
    socket getaddrinfo gethostbyname";

pub(crate) fn fuse(component: &[u8]) -> Result<Vec<u8>> {
    let bulk = wat::parse_str(include_str!("bulk.wat"))?;
    let mut program = Program::link(component)?;
    program.add(&bulk)?;
    program.skip_trampolines()?;
    for name in SYSTEM_CALLS.split_whitespace() {
        let function = program.function(name)?;
        program.functions[function].body = Body::System(name);
    }
    let module = emit::emit(&program)?;
    wasmparser::validate(&module)?;
    Ok(module)
}
