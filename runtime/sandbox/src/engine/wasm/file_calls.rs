//! The C library's file functions, in wasi-libc's ABI, on the session's scratch files.

use wasmtime::Linker;

use super::host::{GuestMemory, Host, define};
use super::json_calls::{DUMPS, LOADS};
use super::system::{CHANNEL, CURRENT_FOLDER, Errno, Kind, OpenOptions, Status, System, Whence};

const O_APPEND: u32 = 1;
const O_CREAT: u32 = 1 << 12;
const O_DIRECTORY: u32 = 2 << 12;
const O_EXCL: u32 = 4 << 12;
const O_TRUNC: u32 = 8 << 12;
const O_RDONLY: u32 = 0x0400_0000;
const O_WRONLY: u32 = 0x1000_0000;
const AT_REMOVEDIR: u32 = 4;
const UTIME_NOW: i32 = -1;
const UTIME_OMIT: i32 = -2;

pub(super) fn define_all(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    define! { linker, memory, system;
        fn open(path: u32, flags: u32, _mode: u32) -> i32, else -1 {
            open(system, CURRENT_FOLDER, memory.path(path)?, flags)
        }
        fn __wasilibc_open_nomode(path: u32, flags: u32) -> i32, else -1 {
            open(system, CURRENT_FOLDER, memory.path(path)?, flags)
        }
        fn openat(at: i32, path: u32, flags: u32, _mode: u32) -> i32, else -1 {
            open(system, at, memory.path(path)?, flags)
        }
        fn close | closedir(descriptor: i32) -> i32, else -1 {
            system.files.close(descriptor).map(|()| 0)
        }
        fn read(descriptor: i32, buffer: u32, length: u32) -> i32, else -1 {
            let buffer = memory.slice(buffer, length)?;
            let length = match descriptor {
                CHANNEL => system.channel.read(buffer),
                LOADS | DUMPS => system.take_json_answer(buffer),
                _ => system.files.read(descriptor, None, buffer)?,
            };
            Ok(length as i32)
        }
        fn pread(descriptor: i32, buffer: u32, length: u32, offset: u64) -> i32, else -1 {
            Ok(system.files.read(descriptor, Some(offset), memory.slice(buffer, length)?)? as i32)
        }
        fn pwrite(descriptor: i32, buffer: u32, length: u32, offset: u64) -> i32, else -1 {
            system.write(descriptor, Some(offset), memory.slice(buffer, length)?).map(|()| length as i32)
        }
        fn writev(descriptor: i32, vectors: u32, count: u32) -> i32, else -1 {
            let mut total = 0u32;
            for index in 0..count.min(16) {
                let vector = u64::from_le_bytes(memory.load(vectors.wrapping_add(8 * index))?);
                let length = (vector >> 32) as u32;
                system.write(descriptor, None, memory.slice(vector as u32, length)?)?;
                total = total.wrapping_add(length);
            }
            Ok(total as i32)
        }
        fn lseek(descriptor: i32, offset: i64, whence: i32) -> i64, else -1 {
            let whence = [Whence::Start, Whence::Current, Whence::End].get(whence as usize).ok_or(Errno::Invalid)?;
            system.files.seek(descriptor, *whence, offset)
        }
        fn __wasilibc_tell(descriptor: i32) -> i64, else -1 {
            system.files.seek(descriptor, Whence::Current, 0)
        }
        fn fstat(descriptor: i32, buffer: u32) -> i32, else -1 {
            store_status(memory, buffer, system.files.status(descriptor)?)
        }
        fn stat | lstat(path: u32, buffer: u32) -> i32, else -1 {
            let status = status_at(memory, system, CURRENT_FOLDER, path)?;
            store_status(memory, buffer, status)
        }
        fn fstatat(at: i32, path: u32, buffer: u32, _flags: u32) -> i32, else -1 {
            let status = status_at(memory, system, at, path)?;
            store_status(memory, buffer, status)
        }
        fn access(path: u32, _mode: u32) -> i32, else -1 {
            status_at(memory, system, CURRENT_FOLDER, path).map(|_| 0)
        }
        fn faccessat(at: i32, path: u32, _mode: u32, _flags: u32) -> i32, else -1 {
            status_at(memory, system, at, path).map(|_| 0)
        }
        fn fcntl | ioctl(descriptor: i32, _command: i32, _arguments: u32) -> i32, else -1 {
            system.files.status(descriptor).map(|_| 0)
        }
        fn isatty(_descriptor: i32) -> i32, else 0 {
            Err(Errno::NotATerminal)
        }
        fn fsync | fdatasync(descriptor: i32) -> i32, else -1 {
            system.files.status(descriptor).map(|_| 0)
        }
        fn posix_fadvise(_descriptor: i32, _offset: i64, _length: i64, _advice: i32) -> i32, else -1 {
            Ok(0)
        }
        fn ftruncate(descriptor: i32, size: u64) -> i32, else -1 {
            let node = system.files.writable_node(descriptor)?;
            system.tree().resize(node, size).map(|()| 0)
        }
        fn truncate(path: u32, size: u64) -> i32, else -1 {
            let node = status_at(memory, system, CURRENT_FOLDER, path)?.node;
            system.tree().resize(node, size).map(|()| 0)
        }
        fn futimens(descriptor: i32, times: u32) -> i32, else -1 {
            let node = system.files.status(descriptor)?.node;
            set_times(memory, system, node, times)
        }
        fn utimensat(at: i32, path: u32, times: u32, _flags: u32) -> i32, else -1 {
            let node = status_at(memory, system, at, path)?.node;
            set_times(memory, system, node, times)
        }
        fn utimes(path: u32, _times: u32) -> i32, else -1 {
            let node = status_at(memory, system, CURRENT_FOLDER, path)?.node;
            set_times(memory, system, node, 0)
        }
        fn mkdir(path: u32, _mode: u32) -> i32, else -1 {
            make_folder(system, CURRENT_FOLDER, memory.path(path)?)
        }
        fn mkdirat(at: i32, path: u32, _mode: u32) -> i32, else -1 {
            make_folder(system, at, memory.path(path)?)
        }
        fn rmdir(path: u32) -> i32, else -1 {
            remove(system, CURRENT_FOLDER, memory.path(path)?, Kind::Folder)
        }
        fn unlink(path: u32) -> i32, else -1 {
            remove(system, CURRENT_FOLDER, memory.path(path)?, Kind::File)
        }
        fn unlinkat(at: i32, path: u32, flags: u32) -> i32, else -1 {
            remove(system, at, memory.path(path)?, if flags & AT_REMOVEDIR == 0 { Kind::File } else { Kind::Folder })
        }
        fn rename(from: u32, to: u32) -> i32, else -1 {
            rename(system, (CURRENT_FOLDER, memory.path(from)?), (CURRENT_FOLDER, memory.path(to)?))
        }
        fn renameat(from_at: i32, from: u32, to_at: i32, to: u32) -> i32, else -1 {
            rename(system, (from_at, memory.path(from)?), (to_at, memory.path(to)?))
        }
        fn chdir(path: u32) -> i32, else -1 {
            system.files.change_folder(memory.path(path)?).map(|()| 0)
        }
        fn getcwd(buffer: u32, length: u32) -> u32, else 0 {
            let path = format!("{}\0", system.files.current_folder());
            if buffer == 0 || path.len() > length as usize {
                return Err(Errno::Range);
            }
            memory.store(buffer, path.as_bytes()).map(|()| buffer)
        }
        // A `DIR *` is opaque, so a descriptor serves as one.
        fn opendir(path: u32) -> i32, else 0 {
            open(system, CURRENT_FOLDER, memory.path(path)?, O_RDONLY | O_DIRECTORY)
        }
        fn readdir(descriptor: i32) -> u32, else 0 {
            let Some((name, status)) = system.files.next_entry(descriptor)? else { return Ok(0) };
            let kind = if status.kind == Kind::Folder { 3 } else { 4 };
            memory.store(memory.dirent, &[&status.node.to_le_bytes()[..], &[kind], name.as_bytes(), &[0]].concat())?;
            Ok(memory.dirent)
        }
        fn link | symlink(_from: u32, _to: u32) -> i32, else -1 {
            Err(Errno::Unsupported)
        }
        fn symlinkat(_from: u32, _at: i32, _to: u32) -> i32, else -1 {
            Err(Errno::Unsupported)
        }
        fn readlink(path: u32, _buffer: u32, _length: u32) -> i32, else -1 {
            status_at(memory, system, CURRENT_FOLDER, path).and(Err(Errno::Invalid))
        }
        fn readlinkat(at: i32, path: u32, _buffer: u32, _length: u32) -> i32, else -1 {
            status_at(memory, system, at, path).and(Err(Errno::Invalid))
        }
    }
    Ok(())
}

fn open(system: &mut System, at: i32, path: &str, flags: u32) -> Result<i32, Errno> {
    let has = |flag| flags & flag != 0;
    let options = OpenOptions {
        read: has(O_RDONLY),
        write: has(O_WRONLY),
        append: has(O_APPEND),
        create: has(O_CREAT),
        exclusive: has(O_EXCL),
        truncate: has(O_TRUNC),
        folder: has(O_DIRECTORY),
    };
    let path = system.files.resolve(at, path)?;
    system.note_import(&path);
    system.tree();
    system.files.open(path, options)
}

fn status_at(
    memory: &GuestMemory<'_>,
    system: &System,
    at: i32,
    path: u32,
) -> Result<Status, Errno> {
    system
        .files
        .tree
        .status_at(&system.files.resolve(at, memory.path(path)?)?)
}

fn make_folder(system: &mut System, at: i32, path: &str) -> Result<i32, Errno> {
    let path = system.files.resolve(at, path)?;
    system.tree().create(&path, Kind::Folder).map(|_| 0)
}

fn remove(system: &mut System, at: i32, path: &str, kind: Kind) -> Result<i32, Errno> {
    let path = system.files.resolve(at, path)?;
    system.tree().remove(&path, kind).map(|()| 0)
}

fn rename(system: &mut System, from: (i32, &str), to: (i32, &str)) -> Result<i32, Errno> {
    let (from, to) = (
        system.files.resolve(from.0, from.1)?,
        system.files.resolve(to.0, to.1)?,
    );
    system.tree().rename(&from, &to).map(|()| 0)
}

/// `times` is null or points to two `timespec`s, of which the second is the modification time.
fn set_times(
    memory: &GuestMemory<'_>,
    system: &mut System,
    node: u64,
    times: u32,
) -> Result<i32, Errno> {
    let (seconds, nanoseconds) = match times {
        0 => (0, UTIME_NOW),
        _ => (
            u64::from_le_bytes(memory.load(times.wrapping_add(16))?),
            i32::from_le_bytes(memory.load(times.wrapping_add(24))?),
        ),
    };
    let time = seconds
        .saturating_mul(1_000_000_000)
        .saturating_add(nanoseconds.max(0) as u64);
    if nanoseconds != UTIME_OMIT {
        system
            .tree()
            .set_modified(node, (nanoseconds != UTIME_NOW).then_some(time));
    }
    Ok(0)
}

fn store_status(memory: &mut GuestMemory<'_>, buffer: u32, status: Status) -> Result<i32, Errno> {
    let mode = match status.kind {
        Kind::File => 0o100_644,
        Kind::Folder => 0o040_755,
        Kind::Stream => 0o020_666,
    };
    let (seconds, nanoseconds) = (
        status.modified / 1_000_000_000,
        status.modified % 1_000_000_000,
    );
    // `struct stat` in 8-byte words: device, inode, links, mode, group, device type, size, block size, blocks, times.
    let head = [
        1,
        status.node,
        1,
        mode,
        0,
        0,
        status.size,
        4096,
        status.size.div_ceil(512),
    ];
    let words = head.into_iter().chain([seconds, nanoseconds].repeat(3));
    memory
        .store(
            buffer,
            &words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(),
        )
        .map(|()| 0)
}
