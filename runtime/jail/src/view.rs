//! The files of the host that a session can read.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};

use crate::Python;

/// Programs, libraries and their data. Not all of `/usr` or `/etc`, where people also keep their
/// own programs and keys.
const SYSTEM: &str = "
    /bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/share /usr/include
    /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/share
    /etc/alternatives /etc/fonts /etc/ld.so.cache /etc/matplotlibrc /etc/mime.types /etc/os-release
    /etc/debian_version /etc/magic /var/cache/fontconfig /sys/devices/system/cpu";

pub(crate) const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

/// As the kernel allows in one path.
const MOST_LINKS: usize = 40;

#[derive(Default)]
pub(crate) struct View {
    /// Paths without links in them, none inside another.
    pub trees: BTreeSet<PathBuf>,
    /// The links on the way to those, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    pub(crate) fn of(python: &Python) -> Self {
        let system = SYSTEM.split_whitespace().map(Path::new);
        Self::of_paths(system.chain(python.paths.iter().map(PathBuf::as_path)))
    }

    fn of_paths<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut view = Self::default();
        for path in paths.filter(|path| path.exists()) {
            let real = view.resolve(PathBuf::new(), path, MOST_LINKS);
            view.trees.extend(real);
        }
        let all = view.trees.clone();
        let is_inside = |path: &PathBuf| path.ancestors().skip(1).any(|it| all.contains(it));
        view.trees.retain(|path| !is_inside(path));
        view.links.retain(|path, _| !is_inside(path));
        view
    }

    /// Follows `path` from the folder `at`, and notes the links that it passes.
    fn resolve(&mut self, mut at: PathBuf, path: &Path, links_left: usize) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = at.pop(),
                _ => {
                    let next = at.join(component);
                    let Ok(target) = fs::read_link(&next) else {
                        at = next;
                        continue;
                    };
                    at = self.resolve(at, &target, links_left.checked_sub(1)?)?;
                    self.links.insert(next, target);
                }
            }
        }
        Some(at)
    }

    /// The tree that holds `path`, if one does.
    pub(crate) fn tree_of(&self, path: &Path) -> Option<&Path> {
        let mut trees = self.trees.iter().map(PathBuf::as_path);
        trees.find(|tree| path.starts_with(tree))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_keeps_the_links_that_lead_to_it_and_nothing_beside_them() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("versions/3.12.1/lib/site")).unwrap();
        fs::create_dir_all(top.join("project")).unwrap();
        std::os::unix::fs::symlink("3.12.1", top.join("versions/3.12")).unwrap();
        std::os::unix::fs::symlink("../versions/3.12", top.join("project/venv")).unwrap();

        let paths = ["project/venv/lib", "project/venv/lib/site", "absent"].map(|it| top.join(it));
        let view = View::of_paths(paths.iter().map(PathBuf::as_path));
        assert_eq!(view.trees, [top.join("versions/3.12.1/lib")].into());
        let links: Vec<_> = view.links.into_keys().collect();
        assert_eq!(links, [top.join("project/venv"), top.join("versions/3.12")]);
    }
}
