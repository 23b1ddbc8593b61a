//! The compiled image, loaded once a process and shared by every runtime in it.

use std::{
    hash::{Hash, Hasher},
    os::unix::fs::FileExt,
    sync::OnceLock,
};

use wasmtime::{Engine, InstancePre, Linker, Module};

use super::{
    cache::Cache,
    file_calls,
    host::Host,
    pool, process_calls,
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
            || Engine::new(&config()).is_ok_and(|engine| cache(&engine).has_entry())
    }

    fn load() -> wasmtime::Result<Self> {
        let pool = has_roomy_address_space()
            .then(|| Engine::new(config().allocation_strategy(pool::config())).ok());
        let (engine, is_pooled) = match pool.flatten() {
            Some(engine) => (engine, true),
            None => (Engine::new(&config())?, false),
        };
        let compiled = Compiled::obtain(&engine)?;
        let image = compiled.link(&engine)?;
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

    /// Ends the slice of every running guest.
    pub(super) fn tick(&self) {
        for image in self
            .pooled
            .iter()
            .chain(self.on_demand.get().into_iter().flatten())
        {
            image.module().engine().increment_epoch();
        }
    }
}

/// Machine code for the image.
enum Compiled {
    Cached(std::fs::File),
    /// The cache cannot be written.
    InMemory(Vec<u8>),
}

impl Compiled {
    fn obtain(engine: &Engine) -> wasmtime::Result<Self> {
        let cache = cache(engine);
        if let Some(file) = cache.open() {
            return Ok(Self::Cached(file));
        }
        // Processes that start together wait for one compilation.
        let _lock = cache.lock();
        if let Some(file) = cache.open() {
            return Ok(Self::Cached(file));
        }
        let code = engine.precompile_module(&zstd::decode_all(toolcell_guest::IMAGE)?)?;
        Ok(match cache.store(&code) {
            Ok(file) => Self::Cached(file),
            Err(error) => {
                tracing::warn!(%error, "cannot cache the compiled interpreter, so every process will compile it");
                Self::InMemory(code)
            }
        })
    }

    fn link(&self, engine: &Engine) -> wasmtime::Result<InstancePre<Host>> {
        let module = match self {
            Self::Cached(file) => load_cached(engine, file)?,
            // SAFETY: these bytes came from `precompile_module` in this process.
            Self::InMemory(code) => unsafe { Module::deserialize(engine, code)? },
        };
        let mut linker = Linker::new(engine);
        file_calls::define_all(&mut linker)?;
        process_calls::define_all(&mut linker)?;
        linker.instantiate_pre(&module)
    }
}

fn load_cached(engine: &Engine, file: &std::fs::File) -> wasmtime::Result<Module> {
    // SAFETY: only `precompile_module` output is stored in the cache. The file is the user's own and
    // private, its checksum was verified through this descriptor, and entries are replaced by
    // renaming, never written in place.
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

fn cache(engine: &Engine) -> Cache {
    let mut key = std::hash::DefaultHasher::new();
    (
        toolcell_guest::IMAGE_HASH,
        engine.precompile_compatibility_hash(),
    )
        .hash(&mut key);
    Cache::new(key.finish())
}
