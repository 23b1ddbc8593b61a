//! What a store holds for the system calls, and how they reach the guest's memory.

use std::{
    sync::{Arc, Mutex},
    task::Poll,
    time::Instant,
};

use futures::FutureExt;
use wasmtime::{Caller, Global, InstancePre, Memory, ResourceLimiter, Store, TypedFunc};

use super::system::{Errno, System};
use crate::lock;

/// A new instance's store, its entry point and its memory.
pub(super) type Fresh = (Store<Host>, TypedFunc<(), ()>, Memory);

pub(super) fn instantiate(
    image: &InstancePre<Host>,
    system: Arc<Mutex<System>>,
) -> wasmtime::Result<Fresh> {
    let host = Host {
        system,
        exports: None,
    };
    let mut store = Store::new(image.module().engine(), host);
    store.limiter(|host| host);
    let instance = (image.instantiate_async(&mut store).now_or_never())
        .ok_or_else(|| wasmtime::format_err!("the image waits as it is instantiated"))??;
    let mut address = |name| {
        instance
            .get_global(&mut store, name)?
            .get(&mut store)
            .i32()
            .map(i32::cast_unsigned)
    };
    let (Some(errno), Some(dirent), Some(memory)) = (
        address("errno"),
        address("dirent"),
        instance.get_memory(&mut store, "memory"),
    ) else {
        wasmtime::bail!("the image lacks an export");
    };
    let countdown = instance.get_global(&mut store, "countdown");
    store.data_mut().exports = Some(Exports {
        memory,
        errno,
        dirent,
        countdown: countdown.ok_or_else(|| wasmtime::format_err!("the image has no countdown"))?,
    });
    let run = instance.get_typed_func::<(), ()>(&mut store, "run")?;

    Ok((store, run, memory))
}

pub(super) struct Host {
    pub system: Arc<Mutex<System>>,
    exports: Option<Exports>,
}

#[derive(Clone, Copy)]
struct Exports {
    memory: Memory,
    errno: u32,
    dirent: u32,
    countdown: Global,
}

impl ResourceLimiter for Host {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(lock(&self.system).memory.request(current, desired))
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(false)
    }
}

/// The guest's memory during one system call. Every pointer in it is hostile.
pub(super) struct GuestMemory<'a> {
    bytes: &'a mut [u8],
    pub dirent: u32,
}

impl GuestMemory<'_> {
    pub(super) fn slice(&mut self, address: u32, length: u32) -> Result<&mut [u8], Errno> {
        let from = self.bytes.get_mut(address as usize..).ok_or(Errno::Fault)?;
        from.get_mut(..length as usize).ok_or(Errno::Fault)
    }

    pub(super) fn all(&self) -> &[u8] {
        self.bytes
    }

    pub(super) fn load<const N: usize>(&self, address: u32) -> Result<[u8; N], Errno> {
        self.bytes
            .get(address as usize..)
            .and_then(<[u8]>::first_chunk)
            .copied()
            .ok_or(Errno::Fault)
    }

    pub(super) fn store(&mut self, address: u32, bytes: &[u8]) -> Result<(), Errno> {
        self.slice(address, bytes.len() as u32)?
            .copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn path(&self, address: u32) -> Result<&str, Errno> {
        let from = self.bytes.get(address as usize..).ok_or(Errno::Fault)?;
        let text = std::ffi::CStr::from_bytes_until_nul(&from[..from.len().min(4096)]);
        text.map_err(|_| Errno::NameTooLong)?
            .to_str()
            .map_err(|_| Errno::IllegalBytes)
    }
}

/// Runs a system call. A failure sets `errno` and returns `failed`, as C expects.
pub(super) fn system_call<T>(
    caller: &mut Caller<'_, Host>,
    failed: T,
    call: impl FnOnce(&mut GuestMemory<'_>, &mut System) -> Result<T, Errno>,
) -> T {
    let Some(exports) = caller.data().exports else {
        return failed;
    };
    let (bytes, host) = exports.memory.data_and_store_mut(&mut *caller);
    let mut memory = GuestMemory {
        bytes,
        dirent: exports.dirent,
    };
    let mut system = lock(&host.system);
    if system.stack_address == 0 {
        system.stack_address = (&raw const exports).addr();
    }
    let result = call(&mut memory, &mut system).unwrap_or_else(|errno| {
        let _ = memory.store(exports.errno, &(errno as i32).to_le_bytes());
        failed
    });
    // One call may copy megabytes, which the guest's countdown knows nothing of.
    let is_late = system.slice_ends <= Instant::now();
    drop(system);
    if is_late {
        let _ = exports.countdown.set(caller, 0.into());
    }
    result
}

/// Returns from `Instance::advance`, and goes on at the next one.
pub(super) async fn suspend() {
    let mut resumed = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut resumed, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

/// Defines C functions from bodies that see the guest's memory and the [`System`].
macro_rules! define {
    ($linker:ident, $memory:ident, $system:ident;
     $(fn $($name:ident)|+ ($($parameter:ident: $ty:ty),*) -> $result:ty, else $failed:literal $body:block)*) => {
        $(for name in [$(stringify!($name)),+] {
            $linker.func_wrap("system", name, |mut caller: wasmtime::Caller<'_, super::host::Host>, $($parameter: $ty),*| {
                super::host::system_call::<$result>(&mut caller, $failed, |$memory, $system| {
                    let _ = (&$memory, &$system);
                    $body
                })
            })?;
        })*
    };
}
pub(super) use define;
