"""What every kind of sandbox promises. Each test sets up the files, servers and processes that are out of reach."""

import ctypes
import os
import secrets
import select
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import psutil
import pytest

from mission.config.operator_file import Limits
from mission.domain.outages import HostFault
from mission.system import seccomp
from tests.support.system import free_port, sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually
from workers.interrupt import TimedOut
from workers.sandbox.interface import OverLimit

# Each way in which a process can part from its parent, its group and its session.
SCATTER = """
    sleep {0} & (setsid sleep {0} &); (setsid sh -c '(setsid sleep {0} &) &' &); bash -mc 'sleep {0} &' 2>/dev/null
    until [ "$(cat /proc/[0-9]*/comm 2>/dev/null | grep -cx sleep)" = 4 ]; do sleep 0.02; done
"""


def reading(path):
    return [f"open({str(path)!r}).read(1)[0]", f"os.symlink({str(path)!r}, 'l'); open('l').read(1)[0]"]


def test_a_file_that_is_not_shown_is_not_there(box):
    (secret := box.folder / "secret").write_text("x")
    with box.context.scratch.folder({}, sandboxed=True) as other:
        (theirs := other.work / "answer").write_text("x")
        tries = [*reading(secret), *reading(theirs), f"os.stat('{secret}')", f"os.link('{secret}', 'h')"]
        tries += [f"os.listdir('{other.work}')", f"os.listdir('{other.root.parent}')"]
        tries += [f"c('inotify_add_watch', c('inotify_init'), b'{other.work}', 0xFFF)"]
        # These leave the path for the kernel to follow.
        tries += [f"open('/proc/self/root{secret}')", f"os.symlink('{secret}', '/tmp/l'); open('/tmp/l')"]
        assert box.succeeding(tries) == []


def test_a_private_path_under_a_mount_is_hidden_and_the_rest_is_shown(box):
    for path in ("a/private/answer", "a/key", "a/open/file", "b"):
        (file := box.shown / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(path)
    (box.shown / "a/link").symlink_to("private/answer")
    private = [box.shown / "a/private", box.shown / "a/key"]
    tries = [each for path in ("private/answer", "key", "link") for each in reading(box.shown / "a" / path)]
    tries += [f"open('/proc/self/root{box.shown}/a/key').read()[0]", f"os.listdir('{private[0]}')[0]"]
    tries += [f"os.listdir('/proc/self/root{private[0]}')[0]"]
    tries = [f"try: {each}\nexcept IndexError: raise OSError" for each in tries]
    assert box.succeeding(tries, private=private) == []
    found = box.output(f"cd {box.shown}; grep -rsh . . | sort || true; ls a; find . -name file", private=private)
    assert found.split() == ["a/open/file", "b", "key", "link", "open", "private", "./a/open/file"]


def test_nothing_outside_its_folder_can_be_changed_in_any_way(box):
    for file in (files := [box.shown / "file", box.folder / "unshown"]):
        file.write_text("mine")
    before = [(file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns) for file in files]
    changes = [
        *(
            "open(p, 'a')",
            "os.truncate(p, 0)",
            "os.open(p, os.O_RDONLY | os.O_TRUNC)",
            "os.unlink(p)",
            "os.link(p, 'h')",
        ),
        *("os.rename(p, 'moved')", "os.chmod(p, 0o777)", "os.chown(p, -1, os.getgid())", "os.utime(p)"),
        *("os.setxattr(p, 'user.a', b'')", "os.fchmod(fd(), 0o777)", "os.fchown(fd(), -1, -1)", "os.utime(fd())"),
        *("os.setxattr(fd(), 'user.a', b'')", "os.chmod(f'/proc/self/fd/{fd()}', 0o777)", "os.chmod(link(''), 0o777)"),
        *("os.utime(link('/tmp/'))", "open(link('/tmp/'), 'w')", "os.chmod(link('', '/proc/self/root'), 0o777)"),
        # fchmodat2, and FS_IOC_SETFLAGS.
        "c('syscall', 452, -100, p.encode(), 0o777, 0)",
        "fcntl.ioctl(fd(), 0x40086602, fcntl.ioctl(fd(), 0x80086601, bytes(8)))",
    ]
    helpers = "fd = lambda: os.open(p, 0); link = lambda at, by='': os.symlink(by + p, l := at + str(time.time())) or l"
    assert box.succeeding(f"p = '{files[0]}'; {helpers}; {change}" for change in changes) == []
    # Here it may make a file of its own by that name.
    box.succeeding(f"p = '{files[1]}'; {helpers}; {change}" for change in changes)
    assert box.succeeding([f"os.mkdir('{box.shown}/new')", f"os.chmod('{box.shown}', 0o777)"]) == []
    assert (
        box.output(f"for each in {files[0]} . /tmp /dev/null; do test -w $each || echo $each; done") == f"{files[0]}\n"
    )
    assert [(file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns) for file in files] == before


@pytest.mark.parametrize("place", [".", "$TMPDIR", "/tmp", "/dev/shm"])
def test_its_own_files_can_be_changed_and_are_its_alone(box, place):
    name = f"mission-test-{secrets.token_hex(8)}"
    script = f"""
        d={place}/{name}; mkdir $d; umask 027; echo hello > $d/a; cp -p $d/a $d/b; mv $d/b $d/c; ln -s c $d/l
        ln $d/a $d/h; chmod u+x $d/l; touch -d @5 $d/c; touch -h -d @7 $d/l; chown "$(id -u)" $d/c; truncate -s 2 $d/a
        mkfifo $d/p; echo piped > $d/p & cat $d/p
        stat -c '%a %Y' $d/c $d/l; cat $d/h; readlink $d/l; rm -r $d/*; ls -A $d
    """
    assert box.output(script) == "piped\n740 5\n777 7\nhec\n"
    assert box.output(f"ls -d {place}/{name} 2>/dev/null || true") == ""
    assert not any(os.path.lexists(f"{top}/{name}") for top in ("/tmp", "/dev/shm"))


def test_another_process_of_the_same_user_is_out_of_sight_and_out_of_reach(box):
    # It has no capabilities, as a worker's other commands have none.
    program = "from mission.system.linux import drop_privileges as d; d(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], start_new_session=True, **pipes) as other:
        other.stdout.readline()
        pid, number = other.pid, seccomp.number
        tries = [f"open('/proc/{pid}/{name}').read(1)" for name in ("cmdline", "environ", "status", "maps", "fd/0")]
        tries += [f"os.symlink('/proc/{pid}/cmdline', '/tmp/l'); open('/tmp/l')", f"os.readlink('/proc/{pid}/cwd')"]
        tries += [f"open('/proc/self/root/proc/{pid}/cmdline')", f"open('/proc/self/../{pid}/cmdline')"]
        tries += [f"os.open('../{pid}/cmdline', 0, dir_fd=os.open('/proc/self', 0))", f"os.listdir('/proc/{pid}/fd')"]
        tries += [
            *(f"os.kill({pid}, 15)", f"os.killpg({pid}, 15)", f"c('tgkill', {pid}, {pid}, 15)"),
            *(f"c('syscall', {number('tkill')}, {pid}, 15)", f"c('sigqueue', {pid}, 15, 0)"),
            f"c('syscall', {number('kill')}, ctypes.c_long(2**32 + {pid}), 15)",
            f"c('syscall', {number('pidfd_send_signal')}, c('syscall', {number('pidfd_open')}, {pid}, 0), 15, None, 0)",
            f"c('ptrace', 0x4206, {pid}, 0, 0)",
            *(f"resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))", f"os.sched_setaffinity({pid}, [0])"),
            f"os.sched_setscheduler({pid}, os.SCHED_IDLE, os.sched_param(0))",
            *(f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)", f"os.setpriority(os.PRIO_PGRP, {pid}, 19)"),
            f"c('syscall', {number('ioprio_set')}, 1, {pid}, 3 << 13)",
            # Whom SIGIO goes to: F_SETOWN, F_SETOWN_EX and FIOSETOWN.
            *(f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {each})" for each in (pid, -pid)),
            f"fcntl.fcntl(os.pipe()[0], 15, struct.pack('ii', 1, {pid}))",
            f"fcntl.ioctl(socketpair()[0], 0x8901, struct.pack('i', {pid}))",
        ]
        assert box.succeeding(tries) == []
        assert str(pid) not in box.output("ls /proc").split()
        other.stdin.write(b"\n")
    assert other.returncode == 0


def test_its_own_processes_can_be_seen_and_signalled(box):
    script = """
        sleep 600 & one=$!; setsid sleep 600 & two=$!
        until [ "$(cat /proc/$one/comm /proc/$two/comm | xargs)" = 'sleep sleep' ]; do sleep 0.01; done
        renice -n 19 -p $one >/dev/null; prlimit --core=0 --pid $one; kill $one; kill -- -$two
        wait $one || echo $?; wait $two || echo $?; timeout 0.01 sleep 600 || echo $?; cat <(echo substituted)
    """
    assert box.output(script).split() == ["143", "143", "124", "substituted"]
    assert box.run("kill -SEGV $$")[0] == 128 + signal.SIGSEGV


def test_a_process_pool_a_terminal_and_a_watch_work(box):
    source = """
        import multiprocessing, pty
        with multiprocessing.Manager() as manager, multiprocessing.Pool(1) as pool:
            print(pool.map(abs, manager.list([-1])))
        pty.spawn(["sh", "-c", "test -t 0 && echo typed > /dev/tty"])
        c("inotify_add_watch", watch := c("inotify_init"), b".", 0x100)
        open("made", "w")
        print(b"made" in os.read(watch, 100))
    """
    assert sorted(box.python(source).split()) == ["True", "[1]", "typed"]


def test_a_descriptor_that_neither_reads_nor_writes_reaches_nothing_outside(box):
    (secret := box.folder / "secret").write_text("x")
    with ExitStack() as cleanup:
        for end in (ends := os.openpty()):
            cleanup.callback(os.close, end)
        # Access mode 3, and then TIOCSWINSZ, which also signals whatever runs in that terminal.
        terminal = f"os.open('/proc/self/root{os.ttyname(ends[1])}', 3)"
        tries = [f"fcntl.ioctl({terminal}, 0x5414, struct.pack('4H', 7, 7, 0, 0))"]
        assert box.succeeding([*tries, f"os.open('/proc/self/root{secret}', 3)"]) == []
        assert os.get_terminal_size(ends[1]) == (0, 0)


def test_a_long_chain_of_links_is_an_error_of_the_call_alone(box):
    source = """
        for n in range(1200): os.symlink(f"{n + 1}", f"{n}")
        print(os.access("0", os.W_OK))
    """
    assert box.python(source) == "False\n"


def test_the_hosts_terminals_shared_memory_and_keys_are_out_of_reach(box):
    libc, key = ctypes.CDLL(None), secrets.randbelow(2**30) + 1
    with ExitStack() as cleanup:
        for end in (ends := os.openpty()):
            cleanup.callback(os.close, end)
        memory = libc.shmget(key, 4096, 0o1600)
        assert memory >= 0
        cleanup.callback(libc.shmctl, memory, 0, None)
        tries = [f"os.open('{os.ttyname(ends[1])}', os.O_RDWR)", f"c('shmget', {key}, 0, 0)"]
        tries += [f"c('shmctl', {memory}, 2, ctypes.create_string_buffer(256))"]
        # In this process's own keyring, and readable by its user. bubblewrap leaves that to the kernel.
        if (stored := libc.syscall(seccomp.number("add_key"), b"user", b"test", b"x", 1, -2)) > 0:
            cleanup.callback(libc.syscall, seccomp.number("keyctl"), 21, stored)
            libc.syscall(seccomp.number("keyctl"), 5, stored, 0x3F3F0000)
            tries += [f"c('syscall', {seccomp.number('keyctl')}, 11, {stored}, 0, 0)"] * (box.kind == "landlock")
        assert box.succeeding(tries) == []
        box.run(f"ln -s {os.ttyname(ends[1])} /tmp/link; echo typed > /tmp/link")
        assert select.select([ends[0]], [], [], 0)[0] == []


@contextmanager
def servers(folder):
    """Yield a server of each sort by name, and afterwards require that nothing has reached one."""
    with ExitStack() as cleanup:
        found = {}
        for name, family, kind, address in [
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            ("path", socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "s")),
            ("datagram", socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "d")),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{secrets.token_hex(8)}"),
        ]:
            found[name] = server = cleanup.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
        yield found
        assert select.select(list(found.values()), [], [], 0)[0] == []


@pytest.fixture
def short_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("s")


def to_paths(at):
    return [
        f"socket(AF_UNIX).connect({at['path']!r})",
        f"os.symlink({at['path']!r}, 'l'); socket(AF_UNIX).connect('l')",
        f"socket(AF_UNIX).connect('/proc/self/root' + {at['path']!r})",
        f"socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', {at['datagram']!r})",
        f"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendmsg([b'x'], [], 0, {at['datagram']!r})",
    ]


def test_without_the_network_no_server_of_the_hosts_can_be_reached(box, short_folder):
    with servers(short_folder) as found:
        at = {name: server.getsockname() for name, server in found.items()}
        tries = [f"socket().connect({at['tcp']})", f"socket().connect(('0.0.0.0', {at['tcp'][1]}))"]
        tries += [f"socket(AF_INET6).connect(('::ffff:127.0.0.1', {at['tcp'][1]}))"]
        tries += [f"socket(AF_INET, SOCK_STREAM, 262).connect({at['tcp']})"]
        tries += [f"socket().sendto(b'x', MSG_FASTOPEN, {at['tcp']})", f"socket(AF_UNIX).connect({at['abstract']!r})"]
        tries += [f"s = socket(type=SOCK_DGRAM); s.connect({at['udp']}); s.settimeout(5); s.send(b'x'); s.recv(1)"]
        assert box.succeeding([*tries, *to_paths(at)]) == []
        # On a loopback of its own these succeed, and reach no one.
        sends = [f"sendto(b'', {at['udp']})", f"sendmsg([b'x'], [], 0, {at['udp']})"]
        sends += [f"sendto(b'x', MSG_MORE, {at['udp']}); s.sendto(b'x', {at['udp']})"]
        box.succeeding(
            f"s = socket(type=SOCK_DGRAM); c('connect', s.fileno(), bytes(16), 16); s.{each}" for each in sends
        )


def test_with_the_network_the_hosts_ports_can_be_reached_and_its_socket_files_cannot(box, short_folder):
    with servers(short_folder) as found:
        at = {name: server.getsockname() for name, server in found.items()}
        allowed = [f"create_connection({at['tcp']}, 5)", f"socket(type=SOCK_DGRAM).sendto(b'x', {at['udp']})"]
        assert box.succeeding([*allowed, *to_paths(at)], network=True) == allowed
        found["tcp"].accept()[0].close()
        assert found["udp"].recv(1) == b"x"


class Greeter:
    """A proxy that only says hello."""

    reaches_hosts = False

    def variables(self, port):
        return {"PORT": str(port)}

    @contextmanager
    def serving(self, listener):
        def greet():
            with suppress(OSError), listener.accept()[0] as connection:
                connection.sendall(b"hello")

        threading.Thread(target=greet, daemon=True).start()
        self.port = listener.getsockname()[1]
        with socket.create_server(("127.0.0.2", self.port)) as beside:
            yield
            assert select.select([beside], [], [], 0)[0] == []


def test_with_a_proxy_it_reaches_that_listener_and_no_other_address_with_its_port(box, short_folder):
    with servers(short_folder) as found:
        source = f"""
            print(create_connection(("127.0.0.1", port := int(os.environ["PORT"]))).recv(5))
            socket().connect_ex(("127.0.0.2", port))
            print(socket().connect_ex({found["tcp"].getsockname()}) > 0)
        """
        assert box.python(source, proxy=Greeter()) == "b'hello'\nTrue\n"


def test_it_can_serve_itself_even_on_a_port_that_the_host_uses(box):
    with socket.create_server(("127.0.0.1", 0)) as hosts:
        source = f"""
            def echo(server, family, address):
                with server, socket(family) as client:
                    client.connect(address)
                    client.sendall(b"x")
                    client.close()
                    assert server.accept()[0].makefile().read() == "x"
                assert socket(family).connect_ex(address)
            echo(server := create_server(("localhost", 0)), AF_INET, address := server.getsockname())
            for port in ({hosts.getsockname()[1]}, {hosts.getsockname()[1]}, address[1]):
                echo(create_server(("", port)), AF_INET, ("localhost", port))
            # As `python -m http.server` chooses.
            socket(*getaddrinfo(None, 0, type=SOCK_STREAM, flags=AI_PASSIVE)[0][:3]).close()
            for path in ("here", "/tmp/there"):
                echo(create_server(path, family=AF_UNIX), AF_UNIX, path)
            print(address[0])
        """
        assert box.python(source) == "127.0.0.1\n"
        assert select.select([hosts], [], [], 0)[0] == []


def test_without_the_network_nothing_outside_can_connect_to_it(box):
    port, (reader, writer), errors = free_port(), os.pipe(), []

    def knock(printed):
        address = printed.decode().strip().replace("0.0.0.0", "127.0.0.1")
        with socket.socket() as client:
            client.settimeout(0.2)
            errors.append(client.connect_ex((address, port)))
        os.write(writer, b"\n")

    source = f"os.write(1, (server := create_server(('', {port}))).getsockname()[0].encode()); input()"
    with os.fdopen(reader, "rb") as stdin:
        box.python(source, stdin=stdin, stdout=knock)
    os.close(writer)
    assert len(errors) == 1 and errors[0]


def test_nothing_is_left_running_when_it_ends_or_times_out(box):
    mark = unique_sleep_argument()
    box.output(SCATTER.format(mark))
    assert not sleep_processes(mark)

    def time_out(printed):
        eventually(lambda: len(sleep_processes(mark)) == 4)
        raise TimedOut

    with pytest.raises(TimedOut):
        box.run(f"{SCATTER.format(mark)}\necho; wait", stdout=time_out)
    assert not sleep_processes(mark)


def test_a_process_that_keeps_forking_and_leaving_its_session_is_ended(box):
    runner = (
        "import os\nfor n in range(5000):\n  os.fork() and os._exit(0)\n  os.setsid()\n  n == 20 and open('on', 'w')"
    )
    late = f"{runner}\nprint('it outlived the command')"
    assert box.output(f"python3 -Sc {shlex.quote(late)}; until [ -e on ]; do sleep 0.01; done") == ""


@pytest.mark.parametrize("victims", ["the worker", "all but the command"])
def test_nothing_is_left_running_when_the_runtime_is_killed(box, victims):
    mark, earlier = unique_sleep_argument(), psutil.pids()
    script = f"{SCATTER.format(mark)}\nwait"
    if not (worker := os.fork()):
        try:
            with suppress(HostFault):
                box.run(script)
        finally:
            os._exit(0)
    eventually(lambda: len(sleep_processes(mark)) == 4)
    # What has adopted the orphans is the sandbox's own process.
    adopters = {each.ppid() for each in sleep_processes(mark) if each.parent().name() != "bash"}
    assert adopters and adopters.isdisjoint(earlier)
    for pid in [*(adopters if victims != "the worker" else ()), worker]:
        os.kill(pid, signal.SIGKILL)
    os.waitpid(worker, 0)
    eventually(lambda: not sleep_processes(mark))


def test_it_is_held_to_its_memory_and_processes(box):
    box.context.sandbox.limits = Limits(memory=50 * 2**20, processes=10)
    with pytest.raises(OverLimit, match="10 processes"):
        box.run("for n in $(seq 12); do (setsid sleep 60 &); done; sleep 60")
    with pytest.raises(OverLimit, match="50 MiB"):
        box.python("c('prctl', 4, 0); held = b'x' * 60 * 2**20; time.sleep(60)")


def test_it_has_no_capability_and_no_descriptor_but_its_streams(box):
    printed = box.output("grep -E '^(CapPrm|CapEff|NoNewPrivs)' /proc/self/status | cut -f2; ls /proc/$$/fd; true")
    assert printed.split() == ["0" * 16, "0" * 16, "1", "0", "1", "2"]


def test_it_is_the_first_that_the_kernel_kills_for_memory(box):
    assert box.output("cat /proc/self/oom_score_adj") == "1000\n"


def test_a_foreign_command_gets_no_network(box, short_folder):
    box.context = replace(box.context, sandbox=replace(box.context.sandbox, foreign=True))
    with servers(short_folder) as found:
        assert box.succeeding([f"socket().connect({found['tcp'].getsockname()})"], network=True) == []
