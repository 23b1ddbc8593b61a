//! The system calls that a session may make.
//!
//! A seccompiler filter has one action, so there is a filter for each. Where two match, the kernel
//! prefers a refusal, and of two refusals the one that was installed later.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::step::{Argument, Step, call};

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

macro_rules! numbers {
    ($($name:ident)*) => { &[$(libc::$name),*] };
}

/// Any other call fails as it would on a kernel that lacks it, so that libraries use an older one.
/// That covers `clone3` and `openat2`, whose flags a filter cannot read, and all future calls.
const KNOWN: &[i64] = numbers! {
    SYS_read SYS_write SYS_readv SYS_writev SYS_pread64 SYS_pwrite64 SYS_preadv SYS_pwritev
    SYS_preadv2 SYS_pwritev2 SYS_openat SYS_close SYS_close_range SYS_lseek SYS_fstat SYS_newfstatat
    SYS_statx SYS_statfs SYS_fstatfs SYS_faccessat SYS_faccessat2 SYS_getdents64 SYS_getcwd SYS_chdir
    SYS_fchdir SYS_mkdirat SYS_mknodat SYS_unlinkat SYS_renameat2 SYS_linkat SYS_symlinkat
    SYS_readlinkat SYS_truncate SYS_ftruncate SYS_fsync SYS_fdatasync SYS_flock SYS_fcntl SYS_ioctl
    SYS_dup SYS_dup3 SYS_pipe2 SYS_umask SYS_copy_file_range SYS_fchmod SYS_fchmodat SYS_fchown
    SYS_fchownat SYS_utimensat

    SYS_brk SYS_mmap SYS_munmap SYS_mremap SYS_mprotect SYS_madvise SYS_msync SYS_mincore
    SYS_membarrier

    SYS_clone SYS_execve SYS_execveat SYS_exit SYS_exit_group SYS_wait4 SYS_waitid SYS_pidfd_open
    SYS_getpid SYS_getppid SYS_gettid SYS_setsid SYS_getsid SYS_setpgid SYS_getpgid
    SYS_set_tid_address SYS_set_robust_list SYS_rseq SYS_futex SYS_prctl SYS_prlimit64 SYS_getrusage
    SYS_times SYS_getpriority SYS_setpriority SYS_sched_yield SYS_sched_getaffinity
    SYS_sched_setaffinity SYS_sched_getparam SYS_sched_getscheduler SYS_sched_get_priority_min
    SYS_sched_get_priority_max SYS_getcpu SYS_uname SYS_sysinfo SYS_getrandom

    SYS_getuid SYS_geteuid SYS_getgid SYS_getegid SYS_getgroups SYS_getresuid SYS_getresgid
    SYS_setuid SYS_setgid SYS_setresuid SYS_setresgid SYS_capget

    SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn SYS_rt_sigpending SYS_rt_sigsuspend
    SYS_rt_sigtimedwait SYS_sigaltstack SYS_signalfd4 SYS_restart_syscall SYS_kill SYS_tkill
    SYS_tgkill

    SYS_clock_gettime SYS_clock_getres SYS_clock_nanosleep SYS_nanosleep SYS_gettimeofday
    SYS_getitimer SYS_setitimer SYS_timer_create SYS_timer_settime SYS_timer_gettime
    SYS_timer_getoverrun SYS_timer_delete SYS_timerfd_create SYS_timerfd_settime SYS_timerfd_gettime

    SYS_ppoll SYS_pselect6 SYS_epoll_create1 SYS_epoll_ctl SYS_epoll_pwait SYS_eventfd2

    SYS_socketpair SYS_sendto SYS_recvfrom SYS_sendmsg SYS_recvmsg SYS_shutdown SYS_getsockname
    SYS_getpeername SYS_getsockopt SYS_setsockopt
};

#[cfg(target_arch = "x86_64")]
const KNOWN_HERE: &[i64] = numbers! {
    SYS_open SYS_creat SYS_stat SYS_lstat SYS_access SYS_getdents SYS_mkdir SYS_rmdir SYS_mknod
    SYS_unlink SYS_rename SYS_renameat SYS_link SYS_symlink SYS_readlink SYS_dup2 SYS_pipe SYS_chmod
    SYS_chown SYS_lchown SYS_sendfile SYS_fadvise64 SYS_fork SYS_vfork SYS_getpgrp SYS_arch_prctl
    SYS_getrlimit SYS_setrlimit SYS_pause SYS_alarm SYS_time SYS_poll SYS_select SYS_epoll_create
    SYS_epoll_wait
};
/// `renameat`, `sendfile`, `getrlimit`, `setrlimit` and `fadvise64`, not all of which `libc` names.
#[cfg(target_arch = "aarch64")]
const KNOWN_HERE: &[i64] = &[38, 71, 163, 164, 223];

/// What a supervisor and a worker need to build the jail. The worker's last filter refuses them.
const BUILDING: &[i64] = numbers! {
    SYS_mount SYS_capset SYS_landlock_add_rule SYS_landlock_restrict_self SYS_seccomp
};

/// Programs that copy files take "not supported" calmly.
const UNSUPPORTED: &[i64] = numbers! {
    SYS_fallocate SYS_setxattr SYS_lsetxattr SYS_fsetxattr SYS_getxattr SYS_lgetxattr SYS_fgetxattr
    SYS_listxattr SYS_llistxattr SYS_flistxattr SYS_removexattr SYS_lremovexattr SYS_fremovexattr
};

const NETWORK: &[i64] = numbers! { SYS_socket SYS_bind SYS_connect SYS_listen };

/// What Landlock does not govern, or only in its newer versions. Without namespaces, the
/// supervisor looks at each such call: see `_jail/broker.py`, which knows them by these names.
pub(crate) const BROKERED: &[(i64, &str)] = &[
    (libc::SYS_kill, "kill"),
    (libc::SYS_tkill, "tkill"),
    (libc::SYS_tgkill, "tgkill"),
    (libc::SYS_truncate, "truncate"),
    (libc::SYS_fchmod, "fchmod"),
    (libc::SYS_fchmodat, "fchmodat"),
    (libc::SYS_fchown, "fchown"),
    (libc::SYS_fchownat, "fchownat"),
    (libc::SYS_utimensat, "utimensat"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, "chmod"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, "chown"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, "lchown"),
];

const F_SETOWN_EX: i32 = 15;
const PR_SCHED_CORE: i32 = 62;
const SOCKET_KIND_MASK: u64 = 0xf;

/// The step whose result is the descriptor on which the supervisor hears of brokered calls.
pub(crate) fn broker_step() -> Step {
    // seccompiler has no action for this, so another stands in for it.
    let stand_in = SeccompAction::Trace(0);
    let numbers = BROKERED.iter().map(|(number, _)| *number);
    let mut program = compile(always(numbers), stand_in.clone(), SeccompAction::Allow);
    for instruction in &mut program {
        if instruction.k == u32::from(stand_in.clone()) {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    install("use seccomp's notifications", flags, &program)
}

/// Taken once, by the fork server: the kernel needs milliseconds to install a filter this long.
pub(crate) fn server_steps() -> [Step; 2] {
    let known = [KNOWN, KNOWN_HERE, BUILDING, UNSUPPORTED, NETWORK].concat();
    let program = compile(always(known), SeccompAction::Allow, errno(libc::ENOSYS));
    let no_new_privileges = libc::PR_SET_NO_NEW_PRIVS;
    [
        call!(
            "give up privileges",
            SYS_prctl,
            no_new_privileges,
            1,
            0,
            0,
            0
        ),
        install("install a seccomp filter", 0, &program),
    ]
}

fn errno(errno: i32) -> SeccompAction {
    SeccompAction::Errno(errno as u32)
}

/// The worker's last steps.
pub(crate) fn steps(has_namespaces: bool) -> Vec<Step> {
    [
        compile(unsupported(), errno(libc::EOPNOTSUPP), SeccompAction::Allow),
        compile(
            forbidden(has_namespaces),
            errno(libc::EPERM),
            SeccompAction::Allow,
        ),
    ]
    .iter()
    .map(|program| install("install a seccomp filter", 0, program))
    .collect()
}

fn unsupported() -> Rules {
    // The others can change a file that is open only for reading, or reserve disk.
    let harmless = [
        libc::TCGETS,
        libc::TCGETS2,
        libc::TIOCGWINSZ,
        libc::TIOCGPGRP,
        libc::FIONREAD,
        libc::FIONBIO,
        libc::FIOCLEX,
        libc::FIONCLEX,
    ];
    let others = harmless.map(|request| (1, SeccompCmpOp::Ne, request as i32));
    let mut rules = always(UNSUPPORTED.iter().copied());
    rules.insert(libc::SYS_ioctl, vec![when(others)]);
    rules
}

fn forbidden(has_namespaces: bool) -> Rules {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let is = |index, value| when([(index, Eq, value)]);
    let is_not = |index, value| when([(index, Ne, value)]);
    let has = |index, bit: i32| when([(index, MaskedEq(bit as u64), bit)]);
    let is_kind = |kind| when([(1, MaskedEq(SOCKET_KIND_MASK), kind)]);

    let namespaces = [
        libc::CLONE_NEWUSER,
        libc::CLONE_NEWNS,
        libc::CLONE_NEWPID,
        libc::CLONE_NEWNET,
        libc::CLONE_NEWIPC,
        libc::CLONE_NEWUTS,
        libc::CLONE_NEWCGROUP,
    ];
    // These signal or hold up other processes, or take memory that no sample sees.
    let controls = [
        libc::F_SETOWN,
        F_SETOWN_EX,
        libc::F_SETLEASE,
        libc::F_NOTIFY,
        libc::F_SETPIPE_SZ,
    ];
    let mut rules = always([NETWORK, BUILDING].concat());
    rules.extend([
        (libc::SYS_clone, namespaces.map(|bit| has(0, bit)).into()),
        (libc::SYS_fcntl, controls.map(|it| is(1, it)).into()),
        // A process that cannot be dumped hides its memory and files from the host.
        (
            libc::SYS_prctl,
            vec![is(0, libc::PR_SET_DUMPABLE), is(0, PR_SCHED_CORE)],
        ),
        // One of a pair of datagram sockets can still send to any address.
        (
            libc::SYS_socketpair,
            vec![
                is_not(0, libc::AF_UNIX),
                is_kind(libc::SOCK_DGRAM),
                is_kind(libc::SOCK_RAW),
            ],
        ),
    ]);
    if has_namespaces {
        return rules;
    }

    // Before its version 3, Landlock lets `O_TRUNC` through unless the file is opened for writing.
    let truncates = |index| {
        let mask = (libc::O_TRUNC | 3) as u64;
        let modes = [libc::O_RDONLY, 3];
        modes
            .map(|mode| when([(index, MaskedEq(mask), libc::O_TRUNC | mode)]))
            .into()
    };
    rules.extend([
        (libc::SYS_openat, truncates(2)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, truncates(1)),
        (libc::SYS_prlimit64, vec![is_not(0, 0)]),
        (libc::SYS_sched_setaffinity, vec![is_not(0, 0)]),
        (
            libc::SYS_setpriority,
            vec![is_not(0, libc::PRIO_PROCESS as i32), is_not(1, 0)],
        ),
    ]);
    rules
}

fn always(numbers: impl IntoIterator<Item = i64>) -> Rules {
    numbers.into_iter().map(|it| (it, Vec::new())).collect()
}

/// Compares 32 bits, as the kernel does, so that high bits cannot hide a match.
fn when(conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, i32)>) -> SeccompRule {
    let condition = |(index, operator, value): (u8, _, i32)| {
        SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            operator,
            (value as u32).into(),
        )
    };
    let conditions: Result<_, _> = conditions.into_iter().map(condition).collect();
    conditions
        .and_then(SeccompRule::new)
        .expect("the rules are constants")
}

fn compile(rules: Rules, on_match: SeccompAction, otherwise: SeccompAction) -> BpfProgram {
    std::env::consts::ARCH
        .try_into()
        .and_then(|architecture| SeccompFilter::new(rules, otherwise, on_match, architecture))
        .and_then(BpfProgram::try_from)
        .expect("the rules are constants")
}

fn install(what: &str, flags: u64, program: &BpfProgram) -> Step {
    let bytes = program.iter().flat_map(|it| {
        [
            &it.code.to_ne_bytes()[..],
            &[it.jt, it.jf],
            &it.k.to_ne_bytes(),
        ]
        .concat()
    });
    let filter = Argument::Filter(bytes.collect());
    call!(
        what,
        SYS_seccomp,
        libc::SECCOMP_SET_MODE_FILTER,
        flags,
        filter
    )
}
