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

const PAGE_BYTES: u64 = 65536;
const FREE_LISTS_BYTES: i32 = 512;

pub(crate) fn fuse(component: &[u8]) -> Result<Vec<u8>> {
    let bulk = wat::parse_str(include_str!("bulk.wat"))?;
    let allocator = wat::parse_str(include_str!("allocator.wat"))?;
    let mut program = Program::link(component)?;
    program.skip_trampolines()?;

    // One more page, which dlmalloc does not know of, holds our own data.
    let spare_page = i32::try_from(program.memory_pages * PAGE_BYTES)?;
    program.memory_pages += 1;
    program.add(&bulk, &[])?;
    program.add(&allocator, &[("free_lists", spare_page)])?;
    for (name, replacement) in [("malloc", "cached_malloc"), ("free", "cached_free")] {
        let function = program.function(name)?;
        program.functions[function].body = Body::Forward(program.function(replacement)?);
    }
    for name in SYSTEM_CALLS.split_whitespace() {
        let function = program.function(name)?;
        program.functions[function].body = Body::System(name);
    }
    let module = emit::emit(&program, spare_page + FREE_LISTS_BYTES)?;
    wasmparser::validate(&module)?;
    Ok(module)
}
