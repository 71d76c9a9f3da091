"""What is the Landlock sandbox's own: how it is chosen, what it lacks, and how `setup` moves between folders."""

import errno
import os
import struct
import subprocess

import pytest

from mission.config.operator_file import Agent
from mission.domain.outages import HostFault
from mission.local import programs
from mission.system import landlock, namespaces, seccomp
from tests.support.missions import first_failure, simple
from tests.support.paths import MISSION
from tests.support.repositories import ADDS, FIX, change, init_repository
from tests.support.sandboxes import Box, require, worker_context
from tests.support.suites import outcomes, run_tests
from workers.agents import QUESTION_FILE, InstalledAgent
from workers.sandbox.interface import Unsupported
from workers.sandbox.landlock import sandbox, system_calls

AS_IN_DOCKER_20 = """
import ctypes, errno, struct, sys; sys.path.append(sys.argv[1])
from mission.system import linux, seccomp
rules = [seccomp.Rule(f"process_vm_{name}", seccomp.ERRNO | errno.EPERM) for name in ("readv", "writev")]
program = ctypes.create_string_buffer(built := seccomp.build_filter(seccomp.ALLOW, rules))
linux.drop_privileges()
linux.system_call(seccomp.number("seccomp"), 1, 0, struct.pack("HP", len(built) // 8, ctypes.addressof(program)))
"""


@pytest.fixture(autouse=True)
def _needs_landlock():
    require("landlock")


@pytest.fixture
def box(tmp_path):
    return Box("landlock", tmp_path)


@pytest.fixture
def memory(memory):
    memory.roles.sandbox = "landlock"
    return memory


def test_a_ruleset_asks_for_nothing_past_abi_4_whatever_the_kernel_has(monkeypatch):
    """These are the sizes and masks that Linux 6.7 accepts, so every test runs as it would there."""
    asked = []
    monkeypatch.setattr(landlock, "system_call", lambda *arguments: asked.append(arguments) or os.open("/", os.O_PATH))
    ruleset = landlock.Ruleset(denies_tcp=True)
    ruleset.enforce()
    assert asked[0][1:] == (struct.pack("QQ", 2**15 - 1, 0b11), 16, 0)
    assert asked[1][2:] == (0,)


def test_an_older_kernel_runs_nothing(box, monkeypatch):
    monkeypatch.setattr(landlock, "abi", lambda: 3)
    with pytest.raises(HostFault, match=r"version 3 of Landlock, and the sandbox needs version 4, from Linux 6\.7"):
        box.run("true")


def test_a_mount_that_would_show_other_processes_is_refused(box, tmp_path):
    box.context = worker_context(tmp_path / "home", "landlock", ["/proc"])
    with pytest.raises(Unsupported, match="can't show /proc"):
        box.run("true")


def test_a_call_that_the_filter_does_not_list_is_refused(box):
    names = ["io_uring_setup", "userfaultfd", "perf_event_open", "bpf", "name_to_handle_at", "fanotify_init"]
    source = f"""
        for number in {[*map(seccomp.number, names), 1000]}:
            try: c("syscall", number, 0, 0, 0, 0, 0)
            except OSError as error: print(error.errno)
    """
    assert box.python(source).split() == [str(errno.ENOSYS)] * (len(names) + 1)
    assert box.succeeding(["c('unshare', 0x10000000)", "socket(AF_PACKET)", "socket(AF_VSOCK)"]) == []


def test_every_name_in_the_filter_is_a_system_call():
    # libseccomp gives -1 only for a name that no architecture has. It may be older than these.
    newer = {"mseal", "map_shadow_stack", "futex_wait", "futex_wake", "futex_requeue", "fchmodat2"}
    assert {rule.name for rule in system_calls._rules() if seccomp.number(rule.name) == -1} <= newer


def test_it_works_and_writes_nothing_in_proc_where_the_calls_that_copy_memory_are_refused(box, monkeypatch):
    monkeypatch.setattr(sandbox, "LAUNCHER", sandbox.Launcher())
    monkeypatch.setattr(sandbox, "START_LAUNCHER", AS_IN_DOCKER_20 + sandbox.START_LAUNCHER)
    # The supervisor reads the first path from the command's memory, and writes the size there.
    assert box.output("echo four > /tmp/a; stat -c %s /tmp/a") == "5\n"
    files = ["/proc/self/mem", "/proc/self/oom_score_adj", "/proc/sys/kernel/hostname"]
    tries = [f"os.open({path!r}, os.{mode})" for path in files for mode in ("O_WRONLY", "O_RDWR")]
    tries += ["os.symlink('/proc/self/comm', '/tmp/l'); os.open('/tmp/l', os.O_WRONLY)", "c('mkdir', 8, 0)"]
    assert box.succeeding(tries) == []


def test_a_command_that_fails_is_told_what_it_lacked(box):
    udp = 'import socket; socket.socket(type=socket.SOCK_DGRAM).bind(("", 0))'
    code, printed = box.run(f"mkdir /tmp/own; python3 -Sc '{udp}' || cd /tmp/own")
    assert code and printed.splitlines()[-1] == (
        "It tried what the Landlock sandbox doesn't give, and bubblewrap does: UDP without the network, even on "
        "loopback; to enter a folder or run a program by a path under /tmp ($TMPDIR allows both)."
    )


def test_children_that_exit_never_make_a_shells_test_fail(box):
    loop = "for n in $(seq 100); do : & : & for m in 1 2 3 4 5 6 7 8; do [ -e /usr ] || echo lost; done; done"
    assert box.output(f"sh -c '{loop}'") == ""


def test_an_agent_is_told_the_real_path_for_its_question(box):
    agent = InstalledAgent("own", Agent(command=["own"]), ["own"], box.context.sandbox, {})
    with box.context.scratch.folder({}, sandboxed=True) as folder:
        agent.write_files(folder, f"Ask in `{QUESTION_FILE}`")
        assert (folder.root / "prompt").read_text() == f"Ask in `{folder.root}/blocked`"


def test_what_setup_made_works_in_each_folder_and_imports_that_folders_source(memory):
    """As `pip install -e` leaves it: a script with a `#!` line, and a compiled module that holds the source's path."""
    init_repository(memory)
    setup = r"""
        python3 -m venv --without-pip .venv; site=$(echo .venv/lib/*/site-packages)
        echo "import sys; sys.path.append('$PWD/src')" > $site/finder.py; echo 'import finder' > $site/own.pth
        printf '#!%s\nimport calc; print(calc.add(2, 3))\n' "$PWD/.venv/bin/python" > .venv/bin/five
        chmod 555 .venv/bin/five; .venv/bin/five
        mkdir -p ~/go/pkg/mod; printf '\0%s\0' "$HOME" > ~/go/pkg/mod/binary; touch -d @5 ~/go/pkg/mod/binary
    """
    script = r"""test $(.venv/bin/five) = 5; cd ~/go/pkg/mod
        test "$(tr -d '\0' < binary) $(date -r binary +%s)" = "$HOME 5"
    """
    status = memory.run(change(f"{FIX}; {script}", [ADDS, {"run": script}], {"setup": setup}))
    assert status.outcome == "verified", first_failure(status)


def test_a_test_that_is_named_after_a_path_has_the_same_name_in_each_folder(monkeypatch):
    monkeypatch.setattr("tests.support.suites.SANDBOX", "landlock")
    source = "import pytest\n@pytest.mark.parametrize('path', [__file__])\ndef test_it(path): pass"
    run = run_tests("python3 -m pytest --disable-plugin-autoload", {"test_a.py": source})
    assert outcomes(run) == {"test_a.py::test_it[/run/mission/work/test_a.py]": "passed"}


def test_a_virtualenv_that_is_found_by_a_hash_of_the_path_blocks_its_task(memory):
    init_repository(memory)
    setup = "python3 -m venv --without-pip ~/.cache/pypoetry/virtualenvs/calc-Ab3dE-py3"
    status = memory.run(change(repository={"setup": setup}))
    (blocker,) = status.blockers
    assert status.outcome is None and "calc-Ab3dE-py3" in blocker.name and "bubblewrap" in blocker.name


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
def test_evidence_says_which_sandbox_ran(memory, kind):
    require(kind)
    memory.roles.sandbox = kind
    status = memory.run(simple(checks=[{"contains": "ok"}, {"run": "grep ok out.txt"}]))
    assert [each.sandbox for each in status.deliverables["result"].checks] == [None, kind]
    assert memory.events(status.id, "task-reported")[0]["report"]["sandbox"] == kind
    failed = memory.run(simple("false", attempts=1))
    assert [each.sandbox for each in failed.tasks["work"].evidence] == [kind]


def test_there_is_no_value_for_no_sandbox(project):
    said = project.cli("list", code=2, MISSION_SANDBOX="none").stderr
    assert "MISSION_SANDBOX" in said and "'bubblewrap' or 'landlock'" in said


@pytest.mark.slow
def test_root_runs_a_mission_where_user_namespaces_are_forbidden(first_use):
    require("bubblewrap")
    first_use.file(simple(checks=[{"run": "grep ok out.txt"}]))
    forbidden = ["--unshare-user", "--disable-userns", "--uid", "0", "--gid", "0", "--dev-bind", "/", "/"]
    script = '"$0" doctor && "$0" run mission.yaml >/dev/null && "$0" why last result; "$0" down'
    environment = first_use.env | {"MISSION_SANDBOX": ""}
    command = [programs.ensure("bwrap"), *forbidden, "sh", "-c", script, MISSION]
    done = subprocess.run(command, cwd=first_use.folder, env=environment, capture_output=True, text=True)
    for words in ("Landlock runs commands", "To allow them", "result: verified", "in the landlock sandbox"):
        assert words in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "sudo apparmor_parser --replace"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "user.max_user_namespaces=15000 | sudo tee"),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "kernel.unprivileged_userns_clone=1 | sudo tee"),
        ({".dockerenv": "", "proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "seccomp=unconfined"),
    ],
)
def test_the_lines_that_allow_bubblewrap_are_those_for_this_host(tmp_path, files, line):
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    lines = namespaces.remedy(tmp_path)
    assert line in lines and sum(word in lines for word in ("apparmor_parser", "sysctl", "security-opt")) == 1
