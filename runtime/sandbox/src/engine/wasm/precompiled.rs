//! The compiled image that a package ships, so that its first run need not compile.
//!
//! The program that was just built writes it as a packaging step. A library has it in a file beside
//! itself, which is mapped. A lone executable embeds it compressed, and unpacks it into the cache,
//! since wasmtime maps only whole files. Either form ends with a [`Label`].

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{Read, Write},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use wasmtime::{ensure, format_err};

use super::{baseline, machine_code};
use crate::Error;

const FILE_NAME: &str = "interpreter.cwasm";

/// Higher levels take much longer, for a few percent.
const COMPRESSION_LEVEL: i32 = 12;

enum Place {
    Beside(PathBuf),
    Embedded(&'static [u8]),
}

static PLACE: OnceLock<Place> = OnceLock::new();

/// Makes runtimes use the file that [`write()`] left in the folder of `module`, the native library
/// that is running.
pub fn look_beside(module: &Path) {
    // The working folder may be another by the time that a runtime is made.
    if let Ok(module) = std::path::absolute(module) {
        PLACE.get_or_init(|| Place::Beside(module));
    }
}

/// Makes runtimes use what [`pack`] gave.
///
/// # Safety
///
/// `packed` is run as machine code, so it must be the result of [`pack`], from any build.
pub unsafe fn use_embedded(packed: &'static [u8]) {
    PLACE.get_or_init(|| Place::Embedded(packed));
}

/// Compiles the interpreter into a file in `folder`, and gives its path.
pub fn write(folder: &Path) -> Result<PathBuf, Error> {
    let path = folder.join(FILE_NAME);
    let write = || -> wasmtime::Result<()> {
        // A running process may have the old file mapped, so it is replaced and not overwritten.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        let (key, code) = compile()?;
        draft.write_all(&labelled(key, code))?;
        let readable = Permissions::from_mode(0o644);
        draft.as_file().set_permissions(readable)?;
        draft.persist(&path)?;
        Ok(())
    };
    write()
        .map_err(|error| Error::Engine(format!("cannot write {}: {error:#}", path.display())))?;
    Ok(path)
}

/// Compiles the interpreter for an executable to embed.
pub fn pack() -> Result<Vec<u8>, Error> {
    let packed = compile().and_then(|(key, code)| {
        let compressed = zstd::encode_all(&code[..], COMPRESSION_LEVEL)?;
        Ok(labelled(key, compressed))
    });
    packed.map_err(|error| Error::Engine(format!("{error:#}")))
}

fn compile() -> wasmtime::Result<(u64, Vec<u8>)> {
    let engine = baseline::engine()?;
    Ok((machine_code::key(&engine), machine_code::compile(&engine)?))
}

/// Code that is for this image, these settings and this CPU, but may be damaged.
pub(super) struct Shipped {
    pub(super) body: Body,
    pub(super) label: Label,
}

pub(super) enum Body {
    File(File),
    Packed(&'static [u8]),
}

impl Shipped {
    pub(super) fn find() -> Option<Self> {
        Self::at(PLACE.get()?)
            .inspect_err(|error| tracing::debug!(%error, "the precompiled interpreter is not used"))
            .ok()
    }

    fn at(place: &Place) -> wasmtime::Result<Self> {
        let too_short = || format_err!("it is cut short");
        let (body, label) = match place {
            Place::Beside(module) => {
                let file = File::open(module.with_file_name(FILE_NAME))?;
                let metadata = file.metadata()?;
                ensure!(
                    is_as_protected(&metadata, &fs::metadata(module)?),
                    "it can be written by someone who cannot write {}",
                    module.display()
                );
                let mut label = [0; Label::BYTES];
                let start = metadata.len().checked_sub(Label::BYTES as u64);
                file.read_exact_at(&mut label, start.ok_or_else(too_short)?)?;
                (Body::File(file), Label::from_bytes(label))
            }
            Place::Embedded(bytes) => {
                let (packed, label) = bytes.split_last_chunk().ok_or_else(too_short)?;
                (Body::Packed(packed), Label::from_bytes(*label))
            }
        };
        ensure!(baseline::fits_this_cpu(), "it needs a newer CPU");
        ensure!(
            label.key == machine_code::key(&baseline::engine()?),
            "it is for another build or other settings"
        );
        Ok(Self { body, label })
    }
}

/// Whoever can write the module already decides what this process runs.
fn is_as_protected(file: &Metadata, module: &Metadata) -> bool {
    let shared_group = if file.gid() == module.gid() { 0o020 } else { 0 };
    let allowed = module.mode() & (shared_group | 0o002);
    [0, module.uid()].contains(&file.uid()) && file.mode() & 0o022 & !allowed == 0
}

/// It follows the code, because wasmtime reads a file from its start and ignores what is left over.
pub(super) struct Label {
    pub(super) key: u64,
    checksum: u32,
}

impl Label {
    const BYTES: usize = 12;

    fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let [key @ .., a, b, c, d] = bytes;
        Self {
            key: u64::from_le_bytes(key),
            checksum: u32::from_le_bytes([a, b, c, d]),
        }
    }

    pub(super) fn verify_file(&self, file: &File) -> wasmtime::Result<()> {
        let length = file.metadata()?.len().saturating_sub(Self::BYTES as u64);
        self.verify(file.take(length))
    }

    pub(super) fn unpack(&self, packed: &[u8]) -> wasmtime::Result<Vec<u8>> {
        self.verify(packed)?;
        Ok(zstd::decode_all(packed)?)
    }

    fn verify(&self, body: impl Read) -> wasmtime::Result<()> {
        let checksum = machine_code::checksum(body)?;
        ensure!(checksum == self.checksum, "it is damaged");
        Ok(())
    }
}

fn labelled(key: u64, mut body: Vec<u8>) -> Vec<u8> {
    let checksum = crc32fast::hash(&body);
    body.extend(key.to_le_bytes());
    body.extend(checksum.to_le_bytes());
    body
}
