//! The compiled image, loaded once a process and shared by every runtime in it.

use std::{os::unix::fs::FileExt, sync::OnceLock};

use wasmtime::{Engine, InstancePre, Linker, Module};

use super::{
    cache::Cache,
    file_calls,
    host::Host,
    machine_code, pool,
    precompiled::{Body, Shipped},
    process_calls,
    settings::{config, has_roomy_address_space},
};
use crate::Error;

pub(super) struct Interpreter {
    compiled: Compiled,
    pooled: Option<InstancePre<Host>>,
    on_demand: OnceLock<Result<InstancePre<Host>, String>>,
}

static INTERPRETER: OnceLock<Result<Interpreter, String>> = OnceLock::new();

impl Interpreter {
    pub(super) fn get() -> Result<&'static Self, Error> {
        let loaded = INTERPRETER.get_or_init(|| Self::load().map_err(|error| format!("{error:#}")));
        loaded
            .as_ref()
            .map_err(|message| Error::Engine(message.clone()))
    }

    /// Whether `get` will return without compiling.
    pub(super) fn is_compiled() -> bool {
        INTERPRETER.get().is_some()
            || Shipped::find().is_some()
            || Engine::new(&config())
                .is_ok_and(|engine| Cache::new(machine_code::key(&engine)).has_entry())
    }

    fn load() -> wasmtime::Result<Self> {
        let pool = has_roomy_address_space()
            .then(|| Engine::new(config().allocation_strategy(pool::config())).ok());
        let (engine, is_pooled) = match pool.flatten() {
            Some(engine) => (engine, true),
            None => (Engine::new(&config())?, false),
        };
        let (compiled, image) = Compiled::obtain_and_link(&engine)?;
        let (pooled, on_demand) = if is_pooled {
            (Some(image), OnceLock::new())
        } else {
            (None, Ok(image).into())
        };
        Ok(Self {
            compiled,
            pooled,
            on_demand,
        })
    }

    pub(super) fn pooled(&self) -> Option<&InstancePre<Host>> {
        self.pooled.as_ref()
    }

    pub(super) fn on_demand(&self) -> Result<&InstancePre<Host>, Error> {
        let link = || self.compiled.link(&Engine::new(&config())?);
        let image = self
            .on_demand
            .get_or_init(|| link().map_err(|error| engine_error(error).to_string()));
        image
            .as_ref()
            .map_err(|message| Error::Engine(message.clone()))
    }
}

/// Machine code for the image.
enum Compiled {
    /// From the package or the cache.
    File(std::fs::File),
    /// The cache cannot be written.
    InMemory(Vec<u8>),
}

impl Compiled {
    fn obtain_and_link(engine: &Engine) -> wasmtime::Result<(Self, InstancePre<Host>)> {
        let link = |compiled: Self| compiled.link(engine).map(|image| (compiled, image));
        if let Some(shipped) = Shipped::find() {
            match Self::from_package(shipped).and_then(link) {
                Ok(linked) => return Ok(linked),
                Err(error) => tracing::warn!(%error, "cannot use the precompiled interpreter"),
            }
        }
        let key = machine_code::key(engine);
        Self::cached(key, "compile", || machine_code::compile(engine)).and_then(link)
    }

    fn from_package(Shipped { body, label }: Shipped) -> wasmtime::Result<Self> {
        match body {
            Body::File(file) => label.verify_file(&file).map(|()| Self::File(file)),
            Body::Packed(packed) => Self::cached(label.key, "unpack", || label.unpack(packed)),
        }
    }

    /// The cache's entry for `key`, from `make` if there is none. `verb` says what that does.
    fn cached(
        key: u64,
        verb: &str,
        make: impl FnOnce() -> wasmtime::Result<Vec<u8>>,
    ) -> wasmtime::Result<Self> {
        let cache = Cache::new(key);
        if let Some(file) = cache.open() {
            return Ok(Self::File(file));
        }
        // Processes that start together wait for one compilation.
        let _lock = cache.lock();
        if let Some(file) = cache.open() {
            return Ok(Self::File(file));
        }
        let code = make()?;
        Ok(match cache.store(&code) {
            Ok(file) => Self::File(file),
            Err(error) => {
                tracing::warn!(%error, "cannot cache the compiled interpreter, so every process will {verb} it");
                Self::InMemory(code)
            }
        })
    }

    fn link(&self, engine: &Engine) -> wasmtime::Result<InstancePre<Host>> {
        let module = match self {
            Self::File(file) => load_file(engine, file)?,
            // SAFETY: these bytes came from `precompile_module`, in this process or when this
            // executable was packaged.
            Self::InMemory(code) => unsafe { Module::deserialize(engine, code)? },
        };
        let mut linker = Linker::new(engine);
        file_calls::define_all(&mut linker)?;
        process_calls::define_all(&mut linker)?;
        linker.instantiate_pre(&module)
    }
}

fn load_file(engine: &Engine, file: &std::fs::File) -> wasmtime::Result<Module> {
    // SAFETY: only `precompile_module` output is cached or shipped. The file is the user's own and
    // private, or as protected as this library. Its checksum was verified through this descriptor,
    // and such files are replaced, never written in place.
    unsafe { Module::deserialize_open_file(engine, file.try_clone()?) }.or_else(|error| {
        // A `noexec` mount or a security module lets the file be read but not executed.
        tracing::debug!(%error, "cannot map the compiled interpreter, so it is copied");
        let mut code = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut code, 0)?;
        // SAFETY: these are the bytes of the same file.
        unsafe { Module::deserialize(engine, code) }
    })
}

pub(super) fn engine_error(error: wasmtime::Error) -> Error {
    Error::Engine(format!("{error:#}"))
}
