//! One wasm guest: a suspended call of the image's `run`, and the system that it sees.

use std::{
    mem,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use futures::future::{BoxFuture, pending};
use toolcell_checkpoint::{CellStart, Entry, Reading};
use wasmtime::Trap;

use super::{
    host::{Fresh, instantiate},
    interpreter::{Interpreter, engine_error},
    pages::WrittenPages,
    pool::{self, Slot},
    system::System,
};
use crate::{
    Error, Limit,
    engine::{
        Capture, CellLimits, Event, FileInfo, Instance, Meter, OutputFile, Parts, SLICE, Scratch,
        Stop,
    },
    lock,
    workers::Workers,
};

pub(super) struct WasmInstance {
    interpreter: &'static Interpreter,
    system: Arc<Mutex<System>>,
    /// Swapped into the system while the guest runs.
    output: [Capture; 2],
    run: BoxFuture<'static, Stop>,
    written: WrittenPages,
    /// `None` outside the pool.
    slot: Option<Slot>,
    /// Set from a slice's first `advance` to its `meter`.
    slice_began: Option<Instant>,
}

impl WasmInstance {
    pub(super) fn new(interpreter: &'static Interpreter, system: System) -> Result<Self, Error> {
        let system = Arc::new(Mutex::new(system));
        let (fresh, slot) = match interpreter.pooled().map(|image| Slot::take(image, &system)) {
            Some(Ok((fresh, slot))) => (fresh, Some(slot)),
            _ => {
                let fresh = instantiate(interpreter.on_demand()?, system.clone());
                (fresh.map_err(engine_error)?, None)
            }
        };
        let (run, written) = start(fresh);
        Ok(Self {
            interpreter,
            system,
            output: Default::default(),
            run,
            written,
            slot,
            slice_began: None,
        })
    }
}

fn start((mut store, run, memory): Fresh) -> (BoxFuture<'static, Stop>, WrittenPages) {
    let written = WrittenPages::new(memory.data(&store).as_ptr_range());
    let run = async move {
        let Err(error) = run.call_async(&mut store, ()).await else {
            return Stop::Crash;
        };
        match (error.downcast_ref::<Stop>(), error.downcast_ref::<Trap>()) {
            (Some(stop), _) => *stop,
            // C code that cannot allocate aborts, or follows a null pointer.
            _ if lock(&store.data().system).memory.refused => Stop::Limit(Limit::Memory),
            // The C stack is first in memory and grows down, so it overflows out of bounds.
            (_, Some(Trap::StackOverflow | Trap::MemoryOutOfBounds)) => Stop::Limit(Limit::Stack),
            _ => Stop::Crash,
        }
    };
    (Box::pin(run), written)
}

impl Instance for WasmInstance {
    fn start_cell(&mut self, start: &CellStart, limits: &CellLimits, cell: Parts) {
        self.output = [(); 2].map(|()| Capture::new(limits.output_bytes));
        let mut system = lock(&self.system);
        system.seed(&start.seed);
        system.clock.start_cell(start.microseconds);
        system.memory.limit = limits.memory_bytes as usize;
        system.memory.refused = false;
        system.files.tree.quota = limits.scratch_bytes;
        system.files.tree.refused = false;
        system.channel.longest_request = limits.request_bytes;
        system.channel.answer(cell);
    }

    fn advance(&mut self) -> Event {
        let mut system = lock(&self.system);
        system.slice_ends = *self.slice_began.get_or_insert_with(Instant::now) + SLICE;
        mem::swap(&mut self.output, &mut system.output);
        drop(system);
        let polled = (self.run.as_mut()).poll(&mut Context::from_waker(Waker::noop()));
        let mut system = lock(&self.system);
        mem::swap(&mut self.output, &mut system.output);
        match polled {
            Poll::Ready(stop) => Event::Stopped(stop),
            Poll::Pending => {
                (system.channel.message.take()).map_or(Event::Preempted, Event::Message)
            }
        }
    }

    fn meter(&mut self) -> Meter {
        let system = lock(&self.system);
        if let Some(began) = self.slice_began.take() {
            (self.written).end_slice(began.elapsed(), system.memory.grown, system.stack_address);
            if let Some(slot) = &mut self.slot {
                slot.record(self.written.bytes() + system.memory.grown);
            }
        }
        let output: usize = self.output.iter().map(Capture::footprint).sum();
        Meter {
            cpu: Duration::ZERO,
            memory_bytes: self.written.bytes() + system.footprint() + output,
        }
    }

    fn answer(&mut self, parts: Parts) {
        lock(&self.system).channel.answer(parts);
    }

    fn lag(&self) -> u64 {
        lock(&self.system).clock.lag()
    }

    fn wake(&mut self, microseconds: u64, replies: Parts) {
        let mut system = lock(&self.system);
        system.clock.wake(microseconds);
        system.channel.answer(replies);
    }

    fn instant_of(&self, monotonic: u64) -> Instant {
        lock(&self.system).clock.instant_of(monotonic)
    }

    fn take_entries(&mut self) -> Vec<Entry> {
        let system = &mut *lock(&self.system);
        let imports = system.new_imports.drain(..);
        system.clock.take_readings().chain(imports).collect()
    }

    fn expect_readings(&mut self, readings: Vec<Reading>) {
        lock(&self.system).clock.expect_readings(readings);
    }

    fn end_replay(&mut self) -> Result<(), Error> {
        let mut system = lock(&self.system);
        system.clock.end_replay();
        system.new_imports.clear();
        Ok(())
    }

    fn refused(&self, limit: Limit) -> bool {
        let system = lock(&self.system);
        match limit {
            Limit::Memory => system.memory.refused,
            Limit::Scratch => system.files.tree.refused,
            _ => false,
        }
    }

    fn output(&mut self) -> &mut [Capture; 2] {
        &mut self.output
    }

    fn files(&mut self) -> &mut dyn Scratch {
        self
    }
}

impl Scratch for WasmInstance {
    fn put(&mut self, path: &str, contents: &[u8]) -> Result<(), Error> {
        let system = &mut *lock(&self.system);
        (system.files.tree)
            .put(path, contents, system.clock.latest())
            .map_err(|errno| errno.for_file(path))
    }

    fn get(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        (lock(&self.system).files.tree.get(path))
            .map(<[u8]>::to_vec)
            .map_err(|errno| errno.for_file(path))
    }

    fn list(&mut self) -> Result<Vec<FileInfo>, Error> {
        let system = lock(&self.system);
        let files = system.files.tree.files();
        Ok(files.map(|(path, size)| FileInfo { path, size }).collect())
    }

    /// They are copied. The guest empties the folder itself, so that a replay does too.
    fn take_outputs(&mut self, most: usize) -> Result<Vec<OutputFile>, Error> {
        let system = lock(&self.system);
        let files = system.files.tree.files_in("/files/output").take(most);
        Ok(Vec::from_iter(files.map(|(name, contents)| OutputFile {
            name: name.to_owned(),
            contents: Box::new(std::io::Cursor::new(contents.to_vec())),
        })))
    }
}

impl Drop for WasmInstance {
    fn drop(&mut self) {
        // Resetting an instance's memory takes longer than a small script does.
        let state = (
            mem::replace(&mut self.run, Box::pin(pending())),
            self.system.clone(),
        );
        let pooled = self.interpreter.pooled();
        Workers::off_caller(move || {
            drop(state);
            if let Some(image) = pooled {
                pool::trim_when_idle(image);
            }
        });
    }
}
