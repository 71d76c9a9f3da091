"""The seccomp filter. A call that it doesn't list goes to the supervisor, which refuses those that it doesn't know."""

import errno
import signal
import socket
from collections.abc import Iterator

from mission.system import seccomp
from mission.system.seccomp import ALLOW, ERRNO, Condition, Rule, equal, masked

# Each of these touches only the caller, a descriptor that it holds, or what Landlock guards.
ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup dup2 dup3
    fstat fstatfs statfs getdents getdents64 getcwd fchdir umask flock ftruncate fallocate fadvise64 readahead
    fsync fdatasync sync syncfs sync_file_range sendfile splice tee vmsplice copy_file_range pipe pipe2 memfd_create
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime inotify_rm_watch
    io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents
    accept accept4 recvfrom recvmsg recvmmsg shutdown getsockname getpeername getsockopt
    mmap munmap mremap mprotect brk msync mincore madvise mlock mlock2 munlock mlockall munlockall membarrier mseal
    mbind set_mempolicy get_mempolicy pkey_alloc pkey_free pkey_mprotect map_shadow_stack
    futex futex_waitv futex_wait futex_wake futex_requeue set_robust_list set_tid_address rseq arch_prctl personality
    fork vfork execveat exit exit_group wait4 waitid restart_syscall
    rt_sigreturn rt_sigprocmask rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack pause
    alarm getitimer setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete
    time times gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep
    getpid getppid gettid getpgrp getpgid getsid getrlimit setrlimit getrusage getpriority ioprio_get
    sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_getattr sched_rr_get_interval
    sched_get_priority_max sched_get_priority_min getcpu getrandom sysinfo uname
    getuid geteuid getgid getegid getresuid getresgid getgroups capget capset
    setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups
    landlock_create_ruleset landlock_add_rule landlock_restrict_self
"""
# Programs try these, and do without them as on an older kernel.
ABSENT = "clone3 openat2 fchmodat2 pidfd_open pidfd_send_signal pidfd_getfd io_uring_setup"
# Landlock doesn't guard extended attributes, so there are none, as on some file systems.
ATTRIBUTES = [f"{on}{action}xattr" for on in ("", "l", "f") for action in ("get", "set", "list", "remove")]

# Duplicating, flags, locks, the size of a pipe and seals. Not leases, nor whom to signal and with what.
FCNTLS = (*range(8), 9, 16, 36, 37, 38, *range(1030, 1035))
# An owner can change a file through a descriptor that is only open for reading, and TIOCSTI types into a terminal.
IOCTLS = (
    # A terminal's settings, queues, session, foreground group and size.
    *(0x5401, 0x5402, 0x5403, 0x5404, 0x802C542A, 0x402C542B, 0x402C542C, 0x402C542D, 0x5409, 0x540A, 0x540B, 0x5411),
    *(0x540E, 0x5422, 0x5429, 0x540F, 0x5410, 0x5413, 0x5414),
    # TIOCPKT, TIOCGPTN and TIOCSPTLCK, which make a new one.
    *(0x5420, 0x80045430, 0x40045431),
    # FIONREAD, FIONBIO, FIONCLEX, FIOCLEX, FIOASYNC, FICLONE, FICLONERANGE, FS_IOC_FIEMAP and FS_IOC_GETFLAGS.
    *(0x541B, 0x5421, 0x5450, 0x5451, 0x5452, 0x40049409, 0x4020940D, 0xC020660B, 0x80086601),
    # SIOCATMARK, and the SIOCGIF calls that describe an interface.
    *(0x8905, 0x8910, 0x8912, 0x8913, 0x8915, 0x8919, 0x891B, 0x8921, 0x8927, 0x8933),
)
NEW_NAMESPACES = 0x7E020000
PR_SET_DUMPABLE = 4
# The first argument of each is a process, or 0 for the caller.
ON_A_PROCESS = ("prlimit64", "sched_setaffinity", "sched_setparam", "sched_setscheduler", "sched_setattr")
# With a folder's descriptor, these need nothing of the supervisor. AT_FDCWD is negative.
IN_AN_OPEN_FOLDER = ("newfstatat", "statx", "unlinkat", "mkdirat")


def build() -> bytes:
    return seccomp.build_filter(seccomp.NOTIFY, _rules())


def _rules() -> Iterator[Rule]:
    yield from (Rule(name, ALLOW) for name in ALLOWED.split())
    yield from (Rule(name, ERRNO | errno.ENOSYS) for name in ABSENT.split())
    yield from (Rule(name, ERRNO | errno.ENOTSUP) for name in ATTRIBUTES)
    yield from (Rule("fcntl", ALLOW, [equal(1, command)]) for command in FCNTLS)
    yield from (Rule("ioctl", ALLOW, [equal(1, request)]) for request in IOCTLS)
    yield from (Rule(name, ALLOW, [equal(0, 0)]) for name in ON_A_PROCESS)
    yield from (Rule(name, ALLOW, [masked(0, 2**31, 0)]) for name in IN_AN_OPEN_FOLDER)
    yield Rule("clone", ALLOW, [masked(0, NEW_NAMESPACES, 0)])
    # With a listener of its own, a command could answer for a supervisor that has died.
    yield Rule("seccomp", ALLOW, [masked(1, seccomp.NEW_LISTENER, 0)])
    # With this flag, sending also connects.
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        yield Rule(name, ALLOW, [masked(flags, socket.MSG_FASTOPEN, 0)])
    # One of a pair of datagram sockets can send to any other.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        yield Rule("socketpair", ALLOW, [equal(0, socket.AF_UNIX), masked(1, 0xF, kind)])
    # A command that gets round these two only harms itself.
    yield Rule("prctl", ALLOW, [Condition(0, seccomp.NOT_EQUAL, PR_SET_DUMPABLE)])
    yield Rule("rt_sigaction", ALLOW, [Condition(0, seccomp.NOT_EQUAL, signal.SIGCHLD)])
