//! The C library's clocks, entropy, sleeps and exits, and `write`, which also sends requests to the host.

use std::time::Instant;

use wasmtime::{Caller, Linker};

use super::host::{GuestMemory, Host, define, suspend, system_call};
use super::json_calls::{self, DUMPS, LOADS};
use super::system::{CHANNEL, Errno, System};
use crate::{
    Limit,
    engine::{Message, Stop},
    lock,
};

const NANOS: u64 = 1_000_000_000;
const TIMER_ABSTIME: u32 = 1;
const EAI_FAIL: i32 = -4;

/// How many times the guest goes round its loops between looks at the time: some tens of microseconds.
const COUNTDOWN: i32 = 10_000;

pub(super) fn define_all(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    define! { linker, memory, system;
        fn clock_gettime(clock: u32, buffer: u32) -> i32, else -1 {
            let time = if is_monotonic(memory, clock)? { system.clock.monotonic() } else { system.clock.wall() };
            store_pair(memory, buffer, time / NANOS, time % NANOS)
        }
        fn clock_getres(_clock: u32, buffer: u32) -> i32, else -1 {
            store_pair(memory, buffer, 0, 1000)
        }
        fn gettimeofday(buffer: u32, _zone: u32) -> i32, else -1 {
            let time = system.clock.wall();
            store_pair(memory, buffer, time / NANOS, time % NANOS / 1000)
        }
        fn time(buffer: u32) -> i64, else -1 {
            let seconds = system.clock.wall() / NANOS;
            if buffer != 0 {
                memory.store(buffer, &seconds.to_le_bytes())?;
            }
            Ok(seconds as i64)
        }
        fn clock() -> i64, else -1 {
            Ok(system.clock.busy() as i64)
        }
        // In the hundredths of a second that `sysconf(_SC_CLK_TCK)` announces.
        fn times(buffer: u32) -> i64, else -1 {
            store_pair(memory, buffer, system.clock.busy() / (NANOS / 100), 0)?;
            store_pair(memory, buffer.wrapping_add(16), 0, 0)?;
            Ok((system.clock.monotonic() / (NANOS / 100)) as i64)
        }
        fn getentropy(buffer: u32, length: u32) -> i32, else -1 {
            if length > 256 {
                return Err(Errno::Invalid);
            }
            system.fill_random(memory.slice(buffer, length)?);
            Ok(0)
        }
        fn socket | poll(_a: u32, _b: u32, _c: u32) -> i32, else -1 {
            Err(Errno::Unsupported)
        }
        fn select(_count: u32, _read: u32, _write: u32, _error: u32, _timeout: u32) -> i32, else -1 {
            Err(Errno::Unsupported)
        }
        fn getaddrinfo(_host: u32, _service: u32, _hints: u32, _found: u32) -> i32, else -1 {
            Ok(EAI_FAIL)
        }
        fn gethostbyname(_host: u32) -> u32, else 0 {
            Err(Errno::Unsupported)
        }
    }

    for name in ["_exit", "_Exit"] {
        linker.func_wrap("system", name, |code: i32| -> wasmtime::Result<()> {
            Err(Stop::Exit(code & 0xff).into())
        })?;
    }
    // There is no other thread to signal the condition.
    linker.func_wrap(
        "system",
        "pthread_cond_wait",
        |_: u32, _: u32| -> wasmtime::Result<i32> { Err(Stop::Limit(Limit::Deadlock).into()) },
    )?;

    linker.func_wrap_async(
        "system",
        "write",
        |mut caller, (descriptor, buffer, length): (i32, u32, u32)| {
            Box::new(async move {
                if matches!(descriptor, LOADS | DUMPS) {
                    return json_calls::write(&mut caller, descriptor, buffer, length).await;
                }
                let written = system_call(&mut caller, -1, |memory, system| {
                    let bytes = memory.slice(buffer, length)?;
                    match descriptor {
                        CHANNEL => system.channel.submit_request(bytes),
                        _ => system.write(descriptor, None, bytes)?,
                    }
                    Ok(length as i32)
                });
                if descriptor != CHANNEL || written < 0 {
                    return written;
                }
                suspend().await;
                lock(&caller.data().system).channel.next_size() as i32
            })
        },
    )?;
    linker.func_wrap_async(
        "system",
        "clock_nanosleep",
        |caller, (clock, flags, time, _): (u32, u32, u32, u32)| {
            Box::new(sleep(
                caller,
                time,
                (flags & TIMER_ABSTIME != 0).then_some(clock),
            ))
        },
    )?;
    linker.func_wrap_async("system", "nanosleep", |caller, (time, _): (u32, u32)| {
        Box::new(sleep(caller, time, None))
    })?;
    // See `runtime/guest/build/fuse/interrupt.rs`.
    linker.func_wrap_async("system", "next_countdown", |caller, (): ()| {
        let is_due = lock(&caller.data().system).slice_ends <= Instant::now();
        Box::new(async move {
            if is_due {
                suspend().await;
            }
            COUNTDOWN
        })
    })?;
    Ok(())
}

/// `time` points to a duration, or to a reading of `absolute_on`.
async fn sleep(mut caller: Caller<'_, Host>, time: u32, absolute_on: Option<u32>) -> i32 {
    let must_wait = system_call(&mut caller, false, |memory, system: &mut System| {
        let seconds = u64::from_le_bytes(memory.load(time)?);
        let nanoseconds = u32::from_le_bytes(memory.load(time.wrapping_add(8))?);
        let time = seconds
            .saturating_mul(NANOS)
            .saturating_add(nanoseconds.into());
        let now = system.clock.monotonic();
        let until = match absolute_on {
            None => now.saturating_add(time),
            Some(clock) if is_monotonic(memory, clock)? => time,
            Some(_) => now.saturating_add(time.saturating_sub(system.clock.wall())),
        };
        if until > now {
            system.channel.message = Some(Message::Sleep { until });
        }
        Ok(until > now)
    });
    if must_wait {
        suspend().await;
    }
    0
}

/// A `clockid_t` points to the WASI id of its clock.
fn is_monotonic(memory: &GuestMemory<'_>, clock: u32) -> Result<bool, Errno> {
    Ok(u32::from_le_bytes(memory.load(clock)?) != 0)
}

fn store_pair(
    memory: &mut GuestMemory<'_>,
    buffer: u32,
    first: u64,
    second: u64,
) -> Result<i32, Errno> {
    memory
        .store(
            buffer,
            [first.to_le_bytes(), second.to_le_bytes()].as_flattened(),
        )
        .map(|()| 0)
}
