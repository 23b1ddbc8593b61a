//! The only module that knows wasmtime. The rest of the crate sees an [`Instance`]: a guest that
//! runs until it needs something, or has had its turn.

mod cache;
mod file_calls;
mod interpreter;
mod process_calls;
pub(super) mod system;
mod ticker;

use std::{
    future::Future,
    pin::{Pin, pin},
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll, Waker},
};

use wasmtime::{Caller, InstancePre, Memory, ResourceLimiter, Store, Trap};

pub(crate) use interpreter::Interpreter;
pub(crate) use ticker::{TICK, Ticker};

use self::system::{Errno, Message, System};
use crate::{Error, lock};

/// Why the guest is not running.
pub(crate) enum Event {
    /// Its turn is over, and it goes on at the next `advance`.
    Tick,
    Parked(Message),
    /// It can never run again.
    Stopped(Stop),
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{self:?}")]
pub(crate) enum Stop {
    Exit(i32),
    Deadlock,
    StackOverflow,
    Crash,
}

pub(crate) struct Instance {
    system: Arc<Mutex<System>>,
    run: Pin<Box<dyn Future<Output = Stop> + Send>>,
}

impl Instance {
    pub(crate) fn new(interpreter: &Interpreter, system: System) -> Result<Self, Error> {
        let system = Arc::new(Mutex::new(system));
        let run = match interpreter
            .pooled()
            .map(|image| instantiate(image, &system))
        {
            Some(Ok(run)) => run,
            _ => instantiate(interpreter.on_demand()?, &system).map_err(engine_error)?,
        };
        Ok(Self { system, run })
    }

    pub(crate) fn system(&self) -> MutexGuard<'_, System> {
        lock(&self.system)
    }

    /// Runs the guest on this thread. A [`Ticker`] must be running, or its turn never ends.
    pub(crate) fn advance(&mut self) -> Event {
        if let Some(put_back) = self.system().door.take_park() {
            return Event::Parked(put_back);
        }
        match self
            .run
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(stop) => Event::Stopped(stop),
            Poll::Pending => self
                .system()
                .door
                .take_park()
                .map_or(Event::Tick, Event::Parked),
        }
    }
}

fn instantiate(
    image: &InstancePre<Host>,
    system: &Arc<Mutex<System>>,
) -> wasmtime::Result<Pin<Box<dyn Future<Output = Stop> + Send>>> {
    let host = Host {
        system: system.clone(),
        exports: None,
    };
    let mut store = Store::new(image.module().engine(), host);
    store.limiter(|host| host);
    store.set_epoch_deadline(1);
    store.epoch_deadline_async_yield_and_update(1);

    let instance = {
        let mut instantiating = pin!(image.instantiate_async(&mut store));
        // It waits for nothing: it is pending only when a tick falls inside it.
        loop {
            if let Poll::Ready(instance) = instantiating
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
            {
                break instance?;
            }
        }
    };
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
    store.data_mut().exports = Some(Exports {
        memory,
        errno,
        dirent,
    });
    let run = instance.get_typed_func::<(), ()>(&mut store, "run")?;

    Ok(Box::pin(async move {
        store.set_epoch_deadline(1);
        let Err(error) = run.call_async(&mut store, ()).await else {
            return Stop::Crash;
        };
        match error.downcast_ref::<Trap>() {
            // The C stack is first in memory and grows down, so it overflows out of bounds.
            Some(Trap::StackOverflow | Trap::MemoryOutOfBounds) => Stop::StackOverflow,
            _ => error.downcast_ref::<Stop>().copied().unwrap_or(Stop::Crash),
        }
    }))
}

fn engine_error(error: wasmtime::Error) -> Error {
    Error::Engine(format!("{error:#}"))
}

/// What a store holds for the system calls.
pub(crate) struct Host {
    system: Arc<Mutex<System>>,
    exports: Option<Exports>,
}

#[derive(Clone, Copy)]
struct Exports {
    memory: Memory,
    errno: u32,
    dirent: u32,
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

    fn table_growing(
        &mut self,
        current: usize,
        _: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(current == 0)
    }
}

/// The guest's memory during one system call. Every pointer in it is hostile.
struct GuestMemory<'a> {
    bytes: &'a mut [u8],
    dirent: u32,
}

impl GuestMemory<'_> {
    fn slice(&mut self, address: u32, length: u32) -> Result<&mut [u8], Errno> {
        let from = self.bytes.get_mut(address as usize..).ok_or(Errno::Fault)?;
        from.get_mut(..length as usize).ok_or(Errno::Fault)
    }

    fn load<const N: usize>(&self, address: u32) -> Result<[u8; N], Errno> {
        self.bytes
            .get(address as usize..)
            .and_then(<[u8]>::first_chunk)
            .copied()
            .ok_or(Errno::Fault)
    }

    fn store(&mut self, address: u32, bytes: &[u8]) -> Result<(), Errno> {
        self.slice(address, bytes.len() as u32)?
            .copy_from_slice(bytes);
        Ok(())
    }

    fn path(&self, address: u32) -> Result<&str, Errno> {
        let from = self.bytes.get(address as usize..).ok_or(Errno::Fault)?;
        let text = std::ffi::CStr::from_bytes_until_nul(&from[..from.len().min(4096)]);
        text.map_err(|_| Errno::NameTooLong)?
            .to_str()
            .map_err(|_| Errno::IllegalBytes)
    }
}

/// Runs a system call. A failure sets `errno` and returns `failed`, as C expects.
fn system_call<T>(
    caller: &mut Caller<'_, Host>,
    failed: T,
    call: impl FnOnce(&mut GuestMemory<'_>, &mut System) -> Result<T, Errno>,
) -> T {
    let Some(exports) = caller.data().exports else {
        return failed;
    };
    let (bytes, host) = exports.memory.data_and_store_mut(caller);
    let mut memory = GuestMemory {
        bytes,
        dirent: exports.dirent,
    };
    call(&mut memory, &mut lock(&host.system)).unwrap_or_else(|errno| {
        let _ = memory.store(exports.errno, &(errno as i32).to_le_bytes());
        failed
    })
}

/// Defines C functions from bodies that see the guest's memory and the [`System`].
macro_rules! define {
    ($linker:ident, $memory:ident, $system:ident;
     $(fn $($name:ident)|+ ($($parameter:ident: $ty:ty),*) -> $result:ty, else $failed:literal $body:block)*) => {
        $(for name in [$(stringify!($name)),+] {
            $linker.func_wrap("system", name, |mut caller: wasmtime::Caller<'_, super::Host>, $($parameter: $ty),*| {
                super::system_call::<$result>(&mut caller, $failed, |$memory, $system| {
                    let _ = (&$memory, &$system);
                    $body
                })
            })?;
        })*
    };
}
use define;
