//! Fuses componentize-py's dynamically linked modules into one core module.
//!
//! Linked at run time, they cost a millisecond an instance, reach each other through a table, and
//! load every address from a global. Fused, addresses are constants, calls are direct, the C
//! library's system calls can be handed to the host, and the whole can be optimised.

mod code;
mod counting;
mod dispatch;
mod emit;
mod hints;
mod immortal;
mod inline;
mod interrupt;
mod link;
mod offsets;
mod optimise;
mod profile;

use anyhow::{Result, ensure};

use counting::Counters;
use dispatch::Dispatch;
use link::{Body, Program};
use optimise::Optimiser;

/// The C functions that the host implements. Nothing else leaves the guest: WASI's own imports trap.
const SYSTEM_CALLS: &str = "
    open openat __wasilibc_open_nomode close read write writev pread pwrite lseek __wasilibc_tell
    fstat stat lstat fstatat access faccessat fcntl ioctl isatty ftruncate truncate
    fsync fdatasync posix_fadvise futimens utimensat utimes
    mkdir mkdirat rmdir unlink unlinkat rename renameat chdir getcwd opendir readdir closedir
    link symlink symlinkat readlink readlinkat
    clock_gettime clock_getres clock_nanosleep nanosleep time gettimeofday clock times
    pthread_cond_wait select poll getentropy _exit _Exit
    socket getaddrinfo gethostbyname next_countdown";

/// C functions, and those of our `.wat` files that take their place and may call them.
const REPLACED: [(&str, &str); 16] = [
    ("_PyMem_RawMalloc", "pooled_malloc"),
    ("_PyMem_RawCalloc", "pooled_calloc"),
    ("_PyMem_RawRealloc", "pooled_realloc"),
    ("_PyMem_RawFree", "pooled_free"),
    ("memcpy", "quick_memcpy"),
    ("memmove", "quick_memcpy"),
    ("memset", "quick_memset"),
    ("memcmp", "quick_memcmp"),
    ("memchr", "quick_memchr"),
    ("strlen", "quick_strlen"),
    ("PyObject_Str", "quick_str_of"),
    ("PyLong_FromUnicodeObject", "quick_int_of"),
    ("PyUnicode_Concat", "quick_concat"),
    ("split", "quick_split"),
    ("PyUnicode_Splitlines", "quick_splitlines"),
    ("float___round__", "quick_round"),
];

/// `$states` of `allocator.wat`.
const POOL_STATES_BYTES: i32 = 1 << 20;
/// Where things lie in one page of our own: `$sizes` of `allocator.wat`, the entry that `readdir`
/// returns, and the ranks of `dispatch.rs`.
const POOL_SIZES: i32 = 0;
const DIRENT: i32 = 1024;
const RANKS: i32 = 4096;
const OWN_BYTES: i32 = 1 << 16;

/// `counts` gives the image that `benches/profile_guest.py` needs.
pub(crate) fn fuse(component: &[u8], counts: bool) -> Result<Vec<u8>> {
    let [allocator, bulk, counting, interrupt, shortcuts] = [
        wat::parse_str(include_str!("allocator.wat"))?,
        wat::parse_str(include_str!("bulk.wat"))?,
        wat::parse_str(include_str!("counting.wat"))?,
        wat::parse_str(include_str!("interrupt.wat"))?,
        wat::parse_str(include_str!("shortcuts.wat"))?,
    ];
    let mut program = Program::link(component)?;
    program.skip_trampolines()?;

    let replaced = REPLACED.iter().map(|(name, _)| program.set_aside(name));
    let replaced = replaced.collect::<Result<Vec<_>>>()?;
    let own = program.reserve(OWN_BYTES)?;
    let states = program.reserve(POOL_STATES_BYTES)?;
    let pools = [("sizes", own + POOL_SIZES), ("states", states)];
    program.add(&allocator, &pools)?;
    program.add(&bulk, &[])?;
    program.add(&interrupt, &[])?;
    let int = ("PyLong_Type", program.python_address("PyLong_Type")?);
    let text = ("PyUnicode_Type", program.python_address("PyUnicode_Type")?);
    program.add(&shortcuts, &[int, text])?;
    for (function, (_, replacement)) in replaced.into_iter().zip(REPLACED) {
        program.functions[function].body = Body::Forward(program.function(replacement)?);
    }
    for name in SYSTEM_CALLS.split_whitespace() {
        let function = program.function(name)?;
        program.functions[function].body = Body::System(name);
    }
    let counters = counts.then(|| Counters::add_to(&mut program, &counting));
    let mut counters = counters.transpose()?;

    let (mut bodies, mut types) = Optimiser::new(&program, counters.as_mut())?.reachable_code()?;
    interrupt::add_checks(&mut bodies, program.function("yield_if_due")?);
    let dispatch = Dispatch::new(&program, &mut types, own + RANKS);
    ensure!(
        dispatch.ranks.len() <= (OWN_BYTES - RANKS) as usize,
        "there are too many function pointers"
    );
    let mut memory = program.memory();
    immortal::mark(&mut memory, program.python_address("PyTuple_Type")?)?;
    let ranks = (dispatch.address, &*dispatch.ranks);
    for (address, bytes) in [ranks]
        .into_iter()
        .chain(counters.iter().map(Counters::names))
    {
        memory.resize(address as usize, 0);
        memory.extend(bytes);
    }
    let module = emit::emit(&program, bodies, types, &dispatch, &memory, own + DIRENT)?;
    wasmparser::validate(&module)?;
    Ok(module)
}
