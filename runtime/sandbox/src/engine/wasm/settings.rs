//! How wasmtime compiles and runs the image.

use rustix::process::{Resource, getrlimit};
use wasmtime::Config;

use super::pages::STACK_BYTES;

const MIB: usize = 1 << 20;

/// Below this limit on address space, memories get explicit bounds checks instead of a 4 GiB reservation.
const ROOMY_ADDRESS_SPACE: u64 = 64 << 30;

pub(super) fn has_roomy_address_space() -> bool {
    getrlimit(Resource::As)
        .current
        .is_none_or(|limit| limit >= ROOMY_ADDRESS_SPACE)
}

pub(super) fn config() -> Config {
    let mut config = Config::new();
    config
        .wasm_branch_hinting(true)
        .max_wasm_stack(STACK_BYTES)
        .async_stack_size(STACK_BYTES + MIB)
        .async_stack_zeroing(true)
        .memory_guaranteed_dense_image_size(256 * MIB as u64)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    if !has_roomy_address_space() {
        config
            .memory_reservation(0)
            .memory_guard_size(0x10000)
            .memory_reservation_for_growth(64 * MIB as u64);
    }
    config
}
