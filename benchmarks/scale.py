"""How Mission alone holds up as things grow. Each measure gets a new local stack. Name some, or none for all."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL

import psutil
import psycopg

CONTENDERS = Path(__file__).resolve().with_name("contenders")
sys.path.insert(0, str(CONTENDERS))

import with_mission  # noqa: E402
import workload  # noqa: E402

from mission import Client  # noqa: E402
from mission.broker import Broker  # noqa: E402
from mission.ledger.connection import Ledger  # noqa: E402
from mission.ledger.sql_session import LOCK_NUMBERS, LOCK_SPACE  # noqa: E402
from mission.local import control, programs  # noqa: E402
from mission.local.home import Home  # noqa: E402
from scheduler.coordinator import Coordinator  # noqa: E402

MISSION = Path(sys.executable).with_name("mission")
LARGE = int(os.environ.get("BENCH_LARGE", "100000"))
HUGE = int(os.environ.get("BENCH_HUGE", LARGE))


@contextmanager
def stack() -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        os.environ.update(
            MISSION_HOME=f"{folder}/home", MISSION_PLUGINS=with_mission.__file__, BENCH_TRACE=f"{folder}/trace"
        )
        try:
            with Client() as client:
                for _ in range(2):
                    with_mission.run(client, workload.fan(20))
                yield client
        finally:
            control.stop(home())


def home() -> Home:
    return Home(Path(os.environ["MISSION_HOME"]))


def processes() -> dict[str, list[psutil.Process]]:
    stack = control.inspect(home())
    assert stack
    found = {name: [own := psutil.Process(pid), *own.children(recursive=True)] for name, pid in stack.pids.items()}
    return found | {"supervisor": found["supervisor"][:1]}


def readings(read: Callable[[psutil.Process], float]) -> dict[str, list[float]]:
    """Read each process of each role, and this one. Some of Postgres's end at any moment."""
    found: dict[str, list[float]] = {}
    for name, own in (processes() | {"client": [psutil.Process()]}).items():
        for process in own:
            with suppress(psutil.NoSuchProcess, OSError, IndexError):
                found.setdefault(name, []).append(read(process))
    return found


def peaks_mb() -> dict[str, float]:
    """The most that any one process of each role has held."""

    def peak(process: psutil.Process) -> int:
        return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024

    return {name: max(own) for name, own in readings(peak).items()}


def cpu_seconds() -> dict[str, float]:
    return {name: sum(own) for name, own in readings(lambda process: sum(process.cpu_times()[:4])).items()}


def timed(work: Callable[[], object], runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def verified(client: Client, mission: dict) -> None:
    status = client.wait(client.submit(mission))
    assert status.outcome == "verified", status.reason or status.blockers


def commands(graph: workload.Graph, run: str) -> dict:
    tasks = {
        name: {"run": f"{run} > {name}", "needs": needs[:1], "outputs": [name], "checks": [{"contains": "ok"}]}
        for name, needs in graph.items()
    }
    last = next(reversed(tasks))
    return {
        "objective": "A benchmark",
        "deliverables": {"last": {"file": last, "checks": tasks[last].pop("checks")}},
        "tasks": tasks,
    }


def cost(client: Client) -> str:
    """Milliseconds of CPU, and bytes of Postgres's log, for each task."""
    ledger, lines = Ledger(home().database_url("postgres")), []

    def written() -> tuple[int, int]:
        with ledger.transaction() as session:
            query = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
            return tuple(map(int, session.driver.execute(query).fetchone()))

    for name, graph in (("chain", workload.chain(500)), ("fan", workload.fan(5000))):
        before, (log, size) = cpu_seconds(), written()
        seconds = workload.audited(graph, lambda each: with_mission.run(client, each))
        used = {role: round((after - before[role]) / len(graph) * 1000, 2) for role, after in cpu_seconds().items()}
        grown = [(now - then) // len(graph) for now, then in zip(written(), (log, size), strict=True)]
        lines.append(f"{name}: {seconds / len(graph) * 1000:.2f} ms a task; CPU {used}; log and tables {grown} bytes")
    return "\n".join(lines)


def locks(client: Client) -> str:
    """Milliseconds for each task that its mission's lock and the dispatch lock are held, by looking every 10 ms."""
    held = f"""
        SELECT EXISTS (SELECT FROM pg_locks JOIN mission.missions m ON transactionid = m.xmax WHERE granted),
               EXISTS (SELECT FROM pg_locks WHERE (classid, objid) = ({LOCK_SPACE}, {LOCK_NUMBERS["dispatch"]})
                       AND granted)
    """
    lines = []
    for name, graph in (("chain", workload.chain(500)), ("fan", workload.fan(5000))):
        with psycopg.connect(home().database_url("postgres"), autocommit=True) as watcher, ThreadPoolExecutor() as pool:
            seen, run = [], pool.submit(workload.audited, graph, lambda each: with_mission.run(client, each))
            while not run.done():
                seen.append(watcher.execute(held).fetchone())
                time.sleep(0.01)
        own, dispatch = (statistics.mean(each) * run.result() / len(graph) * 1000 for each in zip(*seen, strict=True))
        lines.append(f"{name}: its mission's {own:.1f} ms a task, dispatch {dispatch:.1f} ms")
    return "\n".join(lines)


def sandbox(client: Client) -> str:
    without_slash = [
        programs.ensure("bwrap"),
        "--unshare-all",
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]
    without_slash += ["bash", "-c", "echo ok > /dev/null"]
    with ThreadPoolExecutor(4) as pool:
        side_by_side = timed(lambda: list(pool.map(subprocess.check_call, [without_slash] * 500)), 3) / 500
    in_turn = timed(lambda: subprocess.check_call(without_slash), 100)
    fan = timed(lambda: verified(client, commands(workload.fan(498), "echo ok")), 3) / 500
    chain = timed(lambda: verified(client, commands(workload.chain(100), "echo ok")), 3) / 100
    pairs = {"fan": (fan, side_by_side), "chain": (chain, in_turn)}
    return "; ".join(
        f"{name} {own * 1000:.1f} ms a task, bare {alone * 1000:.1f}" for name, (own, alone) in pairs.items()
    )


def _growth(client: Client, shape: Callable[[int], workload.Graph]) -> str:
    def per_task(size: int) -> float:
        return workload.audited(shape(size), lambda graph: with_mission.run(client, graph)) / size * 1000

    small, large = statistics.median(per_task(1000) for _ in range(3)), per_task(LARGE)
    return (
        f"{small:.2f} ms a task at 1,000 and {large:.2f} at {LARGE:,}: {large / small:.2f} times; peak MB {peaks_mb()}"
    )


def large_fan(client: Client) -> str:
    return _growth(client, workload.fan)


def large_layers(client: Client) -> str:
    return _growth(client, workload.layered)


def one_group(size: int) -> dict:
    """A fan whose middle is one group."""
    ends = with_mission.mission(workload.fan(0))
    source, sink = ends["tasks"].values()
    member = {"uses": "step", "needs": ["source"], "checks": [{"plugin": "step", "with": {"of": "{{ item }}"}}]}
    group = member | {"each": list(range(size))}
    return ends | {"tasks": {"source": source, "group": group, "sink": sink | {"needs": ["group"]}}}


def large_group(client: Client) -> str:
    """Milliseconds of CPU for each task of a fan, as a static plan and as one group, over all processes."""
    static, grouped = with_mission.mission(workload.fan(LARGE)), one_group(LARGE)
    lines = []
    # In this order, a ledger that slows as it fills counts against both alike.
    for name, mission in (("static", static), ("group", grouped), ("group", grouped), ("static", static)):
        before = cpu_seconds()
        verified(client, mission)
        used = {role: round((after - before[role]) / LARGE * 1000, 2) for role, after in cpu_seconds().items()}
        lines.append(f"{name} of {LARGE:,}: {sum(used.values()):.2f} ms of CPU a task; {used}")
    return "\n".join(lines)


def huge_group(client: Client) -> str:
    """CPU for each member of one group, over all processes, at 1,000 and at BENCH_HUGE."""

    def per_member(size: int) -> dict[str, float]:
        before = cpu_seconds()
        verified(client, one_group(size))
        return {role: (after - before[role]) / size * 1000 for role, after in cpu_seconds().items()}

    def shown(used: dict[str, float]) -> str:
        return f"{sum(used.values()):.2f} ms of CPU a task { ({role: round(ms, 2) for role, ms in used.items()}) }"

    small = sorted((per_member(1000) for _ in range(5)), key=lambda used: sum(used.values()))[2]
    oldest = "SELECT extract(epoch FROM now() - min(xact_start))::float FROM pg_stat_activity WHERE query !~ '^autovac'"
    with psycopg.connect(home().database_url("postgres"), autocommit=True) as watcher, ThreadPoolExecutor() as pool:
        began, longest, run = time.perf_counter(), 0, pool.submit(per_member, HUGE)
        while wait([run], 1).not_done:
            longest = max(longest, watcher.execute(oldest).fetchone()[0])
    large = run.result()
    ratio, seconds = sum(large.values()) / sum(small.values()), time.perf_counter() - began
    whole = f"{ratio:.2f} times; {seconds:.0f} s, the longest transaction {longest:.0f} s; peak MB {peaks_mb()}"
    return f"1,000: {shown(small)}\n{HUGE:,}: {shown(large)}\n{whole}"


def submission(client: Client) -> str:
    """The most memory in a program that describes and submits a fan, and its CPU time."""
    mission, began = with_mission.mission(workload.fan(LARGE)), time.process_time()
    before = peaks_mb()["client"]
    client.submit(mission)
    seconds = time.process_time() - began
    return f"{peaks_mb()['client']} MB at most, of which {before} before it submits; {seconds:.1f} s of CPU"


def many_missions(client: Client) -> str:
    small = with_mission.mission(workload.chain(3))

    def all_at_once() -> None:
        ids = [client.submit(small) for _ in range(1000)]
        assert all(client.wait(each).outcome == "verified" for each in ids)

    fan = timed(lambda: with_mission.run(client, workload.fan(1000)), 3)
    return f"{3000 / timed(all_at_once):.0f} tasks a second, against the fan's {1002 / fan:.0f}"


def behind_a_backlog(client: Client) -> str:
    large, trace = client.submit(with_mission.mission(workload.fan(LARGE))), Path(os.environ["BENCH_TRACE"])
    at_once = timed(lambda: with_mission.run(client, workload.chain(3)))
    while trace.stat().st_size < 20_000:
        time.sleep(0.1)
    times = [timed(lambda: with_mission.run(client, workload.chain(3))) for _ in range(9)]
    client.cancel(large)
    return f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f}), and {at_once:.2f} s as it arrives"


def tick(client: Client) -> str:
    coordinator = Coordinator(Ledger(home().database_url("mission_scheduler")), Broker(home().broker_url), 30)
    empty = timed(coordinator.tick, 200)
    one = with_mission.mission(workload.chain(1))
    stuck = one | {"tasks": {"t0": one["tasks"]["t0"] | {"requires": ["absent"]}}}
    ended = client.wait(client.submit(with_mission.mission(workload.chain(3)))).id
    with Ledger(home().database_url("postgres")).transaction() as session:
        # Copies of one, in each table that a tick reads.
        for table, owner, *keys in (["missions", "id"], ["tasks", "mission_id"], ["attempts", "mission_id", "token"]):
            renamed = ", ".join(f"'{key}', t.{key} || n" for key in (owner, *keys))
            copy = f"jsonb_populate_record(t, jsonb_build_object({renamed}))"
            rows = f"SELECT c.* FROM mission.{table} t, generate_series(1, 10000) n, {copy} c WHERE t.{owner} = %s"
            session.driver.execute(f"INSERT INTO mission.{table} {rows}", [ended])
    client.wait([client.submit(stuck) for _ in range(1000)][-1])
    return f"{empty * 1000:.1f} ms with none, and {timed(coordinator.tick, 200) * 1000:.1f} ms"


def artifact(client: Client) -> str:
    def passing(size: str) -> None:
        mission = commands(workload.chain(2), "echo ok")
        mission["tasks"]["t0"] |= {"run": f"head -c {size} /dev/urandom > t0", "checks": [{"run": "test -s t0"}]}
        mission["tasks"]["t1"]["run"] = "cksum t0; echo ok > t1"
        verified(client, mission)

    passing("1K")
    before, seconds = peaks_mb(), timed(lambda: passing("1G"))
    return f"{seconds:.0f} s; growth in MB { ({role: peak - before[role] for role, peak in peaks_mb().items()}) }"


def start_up(client: Client) -> str:
    mission_id = client.wait(client.submit(with_mission.mission(workload.chain(3)))).id
    (file := home().root.with_name("one.json")).write_text(json.dumps(commands(workload.chain(1), "echo ok")))

    def command(*words: object, **variables: str) -> float:
        env = os.environ | variables
        return timed(lambda: subprocess.run([MISSION, *words], env=env, capture_output=True, check=True))

    def from_nothing() -> float:
        with tempfile.TemporaryDirectory() as folder:
            seconds = command("run", file, MISSION_HOME=folder)
            control.stop(Home(Path(folder)))
        return seconds

    warm = {"--help": ["--help"], "status": ["status", mission_id], "run": ["run", file]}
    times = {name: statistics.median(command(*words) for _ in range(11)) for name, words in warm.items()}
    times["run from nothing"] = statistics.median(from_nothing() for _ in range(3))
    return ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())


def idle(_: Client) -> str:
    time.sleep(5)
    before = cpu_seconds()
    time.sleep(30)
    used = {
        role: round((after - before[role]) / 30 * 100, 2) for role, after in cpu_seconds().items() if role != "client"
    }
    held = readings(lambda process: process.memory_full_info().pss)
    sizes = {role: sum(own) // 2**20 for role, own in held.items() if role != "client"}
    return f"{sum(used.values()):.1f}% of a core {used}; {sum(sizes.values())} MB PSS {sizes}"


def slots(client: Client) -> str:
    """20 waves of tasks that sleep 1 s, on workers of up to 16 slots each."""
    lines = []
    for count in (2, 8, 32, 64):
        pool = f"slots{count}"
        worker = [MISSION, "worker", "--pool", pool, "--capability", pool, "--concurrency", str(min(count // 2, 16))]
        mission = with_mission.mission({f"t{n}": [] for n in range(20 * count)})
        for task in mission["tasks"].values():
            task |= {"with": {"seconds": 1}, "requires": [pool]}
        with ExitStack() as workers:
            for _ in range(started := max(count // 16, 2)):
                process = workers.enter_context(subprocess.Popen(worker, stdout=DEVNULL, stderr=DEVNULL))
                workers.callback(process.terminate)
            while subprocess.check_output([MISSION, "workers"], text=True).count(f"\n{pool} ") < started:
                time.sleep(1)
            time.sleep(3)
            began = time.perf_counter()
            status = client.wait(client.submit(mission))
            whole = time.perf_counter() - began
        assert status.outcome == "verified", status.reason or status.blockers
        verdicts = [event["at"] for event in client.events(status.id) if event["type"] == "mission/task-verified"]
        # From the second wave's last verdict on: submission and each slot's first task are paid for only once.
        steady = (
            datetime.fromisoformat(verdicts[-1]) - datetime.fromisoformat(verdicts[2 * count - 1])
        ).total_seconds()
        lines.append(f"{count} slots: {18 / steady:.0%} of the most once under way, {20 / whole:.0%} from submission")
    return "\n".join(lines)


MEASURES = (
    cost,
    locks,
    sandbox,
    large_fan,
    large_layers,
    large_group,
    huge_group,
    submission,
    many_missions,
    behind_a_backlog,
    tick,
    artifact,
    start_up,
    idle,
    slots,
)

if __name__ == "__main__":
    named = {measure.__name__: measure for measure in MEASURES}
    if unknown := set(sys.argv[1:]) - named.keys():
        sys.exit(f"there is no measure {min(unknown)}; the measures are {', '.join(named)}")
    if len(sys.argv) == 2:
        with stack() as client:
            print(f"{sys.argv[1]}: {named[sys.argv[1]](client)}", flush=True)
    else:
        # A process each, so that one's peak memory is not the next one's.
        for name in sys.argv[1:] or named:
            subprocess.run([sys.executable, __file__, name], check=True)
