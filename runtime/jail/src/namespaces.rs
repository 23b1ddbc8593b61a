//! Namespaces, in two levels.
//!
//! The fork server starts in a root that holds only the [`View`], with no network. That is slow to
//! build, so it is built once. It also means that `/proc/self/exe` leads to a read-only mount.
//! Each session then gets a copy with its own folders, and process ids of its own.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use libc::{
    AT_FDCWD, MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_PRIVATE, MS_RDONLY, MS_REC, MS_REMOUNT,
};
use rustix::process::{getegid, geteuid};

use crate::{
    folder::{SHARED_MEMORY, TEMPORARY, TRANSFERRED, WORKING},
    step::{Step, call},
    view::{DEVICES, View},
};

/// Where the fork server finds the jail's folder. Sessions find nothing there.
pub(crate) const JAIL_FOLDER: &str = "/.toolcell";
pub(crate) const SESSION_FLAGS: i32 = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID;

/// The user and group inside. Not 0, so that no program gains capabilities or acts as root.
const ID: u32 = 1000;
const HOST_NAME: &str = "sandbox";
const LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// The steps between the host's `fork` and the fork server's `exec`.
pub(crate) fn server_steps(
    view: &View,
    jail_folder: &Path,
    read_only_folders: &[String],
) -> io::Result<Vec<Step>> {
    let flags = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | libc::CLONE_NEWNET
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWUTS;
    let mut root = NewRoot {
        at: jail_folder.join("root"),
        steps: vec![call!("make a user namespace", SYS_unshare, flags)],
        folders: BTreeSet::from(["/".into()]),
        mount_points: mount_points()?,
    };
    fs::create_dir_all(&root.at)?;
    root.steps
        .extend(map_ids(geteuid().as_raw(), getegid().as_raw()));
    root.steps.extend([
        call!("name the host", SYS_sethostname, HOST_NAME, HOST_NAME.len()).optional(),
        mount("", Path::new("/"), "", MS_REC | MS_PRIVATE, ""),
        mount("tmpfs", &root.at, "tmpfs", MS_NOSUID, "mode=755"),
    ]);

    for tree in &view.trees {
        root.bind_read_only(tree)?;
    }
    for device in DEVICES.map(Path::new).iter().filter(|it| it.exists()) {
        root.bind_read_only(device)?;
    }
    for (path, target) in &view.links {
        root.link(path, target);
    }
    for (path, target) in LINKS {
        root.link(Path::new(path), Path::new(target));
    }
    for folder in ["/scratch", "/tmp", "/dev/shm", "/files"] {
        root.folder(Path::new(folder));
    }
    for name in read_only_folders {
        root.folder(&Path::new("/").join(name));
    }
    let user = format!("sandbox:x:{ID}:{ID}::/tmp:/bin/bash\n");
    root.file(Path::new("/etc/passwd"), &user);
    root.file(Path::new("/etc/group"), &format!("sandbox:x:{ID}:\n"));
    // The kernel lets a session mount a `/proc` of its own only where one is in view already.
    root.bind(Path::new("/proc"), Path::new("/proc"), MS_REC);
    root.bind(jail_folder, Path::new(JAIL_FOLDER), 0);

    root.steps.extend([
        call!("enter the new root", SYS_chdir, &*root.at),
        call!("change the root", SYS_pivot_root, ".", "."),
        call!("leave the old root", SYS_umount2, ".", libc::MNT_DETACH),
        remount_read_only(Path::new("/"), MS_NOSUID),
        call!("enter the new root", SYS_chdir, "/"),
    ]);
    Ok(root.steps)
}

/// The supervisor's steps, for the session whose folder is `folder` in the host.
pub(crate) fn session_steps(
    view: &View,
    folder: &Path,
    read_only_folders: &[String],
) -> io::Result<Vec<Step>> {
    let inside = Path::new(JAIL_FOLDER).join(folder.file_name().unwrap_or_default());
    let mut steps = map_ids(ID, ID);

    // A Python that is installed under /tmp must show through the session's own.
    for name in names_in_tmp(view) {
        let (host, relative) = (
            Path::new("/tmp").join(name),
            Path::new(TEMPORARY).join(name),
        );
        let (point, target) = (folder.join(&relative), inside.join(&relative));
        if let Some(link) = view.links.get(&host) {
            steps.push(call!("link", SYS_symlinkat, &**link, AT_FDCWD, &*target).optional());
            continue;
        }
        if fs::symlink_metadata(&point).is_err() {
            match host.is_dir() {
                true => fs::create_dir(point)?,
                false => _ = fs::File::create_new(point)?,
            }
        }
        steps.push(bind(&host, &target, MS_REC));
    }

    for (name, place) in [
        (WORKING, "/scratch"),
        (TEMPORARY, "/tmp"),
        (SHARED_MEMORY, "/dev/shm"),
        (TRANSFERRED, "/files"),
    ] {
        steps.push(bind(&inside.join(name), Path::new(place), MS_REC));
    }
    for name in read_only_folders {
        let place = Path::new("/").join(name);
        steps.push(bind(&inside.join(name), &place, 0));
        steps.push(remount_read_only(&place, locked_flags(folder)?));
    }

    let sealed = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    let proc = Path::new("/proc");
    steps.extend([
        mount("tmpfs", Path::new(JAIL_FOLDER), "tmpfs", sealed, "mode=0"),
        mount("tmpfs", proc, "tmpfs", sealed, "mode=555"),
        // Containers that mask parts of theirs refuse this one. Scripts can do without it.
        mount("proc", proc, "proc", sealed, "subset=pid").optional(),
    ]);
    Ok(steps)
}

/// Relative to a session's folder.
pub(crate) fn mount_points_in_tmp(view: &View) -> Vec<PathBuf> {
    let names = names_in_tmp(view).into_iter();
    names.map(|name| Path::new(TEMPORARY).join(name)).collect()
}

fn names_in_tmp(view: &View) -> BTreeSet<&std::ffi::OsStr> {
    let paths = view.trees.iter().chain(view.links.keys());
    paths
        .filter_map(|path| path.strip_prefix("/tmp").ok()?.iter().next())
        .collect()
}

fn map_ids(user: u32, group: u32) -> Vec<Step> {
    let write = |name, text: &str| Step::write_file(&Path::new("/proc/self").join(name), text);
    [
        // The kernel refuses the map of groups if this was needed and failed.
        write("setgroups", "deny").map(Step::optional),
        write("uid_map", &format!("{ID} {user} 1")),
        write("gid_map", &format!("{ID} {group} 1")),
    ]
    .concat()
}

/// The fork server's root while it is planned.
struct NewRoot {
    at: PathBuf,
    steps: Vec<Step>,
    folders: BTreeSet<PathBuf>,
    mount_points: BTreeSet<PathBuf>,
}

impl NewRoot {
    fn place(&self, path: &Path) -> PathBuf {
        self.at.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn folder(&mut self, path: &Path) {
        if self.folders.insert(path.to_owned()) {
            let place = self.place_in_folder(path);
            let what = format!("make {}", path.display());
            self.steps
                .push(call!(what, SYS_mkdirat, AT_FDCWD, &*place, 0o755));
        }
    }

    fn place_in_folder(&mut self, path: &Path) -> PathBuf {
        self.folder(path.parent().unwrap_or(path));
        self.place(path)
    }

    fn file(&mut self, path: &Path, text: &str) {
        let place = self.place_in_folder(path);
        self.steps.extend(Step::write_file(&place, text));
    }

    fn link(&mut self, path: &Path, target: &Path) {
        let place = self.place_in_folder(path);
        let what = format!("link {}", path.display());
        self.steps
            .push(call!(what, SYS_symlinkat, target, AT_FDCWD, &*place));
    }

    fn bind(&mut self, source: &Path, path: &Path, flags: u64) {
        match source.is_dir() {
            true => self.folder(path),
            false => self.file(path, ""),
        }
        self.steps.push(bind(source, &self.place(path), flags));
    }

    /// Being read-only is a property of each mount, so those below `path` need a step each.
    fn bind_read_only(&mut self, path: &Path) -> io::Result<()> {
        self.bind(path, path, MS_REC);
        let below = self.mount_points.iter().map(PathBuf::as_path);
        let below = below.filter(|point| point.starts_with(path) && point.exists());
        for point in below.chain([path]) {
            let step = remount_read_only(&self.place(point), locked_flags(point)?);
            self.steps.push(step);
        }
        Ok(())
    }
}

fn mount(source: &str, place: &Path, kind: &str, flags: u64, options: &str) -> Step {
    let what = format!("mount {}", place.display());
    call!(what, SYS_mount, source, place, kind, flags, options)
}

fn bind(source: &Path, place: &Path, flags: u64) -> Step {
    let what = format!("mount {}", source.display());
    call!(what, SYS_mount, source, place, 0, MS_BIND | flags, 0)
}

fn remount_read_only(place: &Path, kept: u64) -> Step {
    mount("", place, "", MS_REMOUNT | MS_BIND | MS_RDONLY | kept, "")
}

/// The flags that a remount in a user namespace must repeat. `statvfs` numbers them as `mount` does.
fn locked_flags(path: &Path) -> io::Result<u64> {
    Ok(rustix::fs::statvfs(path)?.f_flag.bits() & (MS_NOSUID | MS_NODEV | MS_NOEXEC))
}

fn mount_points() -> io::Result<BTreeSet<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let lines = table.split(|byte| *byte == b'\n');
    let fields = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    Ok(fields.map(unescape).collect())
}

/// The table writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(
            digits
                .iter()
                .fold(0, |byte, digit| (byte << 3) | (digit & 7)),
        );
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mount_point_may_have_spaces_and_backslashes() {
        let path = super::unescape(br"/my\040venv/a\134b");
        assert_eq!(path.to_str(), Some(r"/my venv/a\b"));
    }
}
