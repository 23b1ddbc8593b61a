/// Which of the kernel's mechanisms a jail uses besides seccomp, which it always does.
#[derive(Clone, Debug)]
pub struct Layers {
    /// Whether sessions have user, mount, process and network namespaces, or why not.
    pub namespaces: Result<(), String>,
    /// The version of Landlock's rules that is in force, or why none is.
    pub landlock: Result<u8, String>,
}

impl Layers {
    pub(crate) fn has_namespaces(&self) -> bool {
        self.namespaces.is_ok()
    }
}
