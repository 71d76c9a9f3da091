"""What the operator is asked before a task runs, and before a verdict is given."""

from textwrap import indent

from mission.domain.plans import RequiredCheck, Step
from mission.domain.records import Blocker, Changed, Evidence, Files, Result
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.text import first_few
from mission.domain.values import Level, canonical, digest
from mission.rules import environments
from mission.rules.state import State
from mission.rules.verification import required_checks, verdict, visibility

MOST_FILES_SHOWN = 20
IN_DOUBT = "Its last attempt was cut off and may already have had its effect."


def is_required(state: State, task: TaskRow, authority: Level, policy_asks: bool) -> bool:
    """Whether a task needs approval. `policy_asks` is by the fleet's policy, and not the mission's own."""
    step, carried = state.step(task.id), state.request.policy
    if carried and carried.asks(authority, change_to_approve(state, step)):
        return True
    return policy_asks or task.in_doubt or step.task.approval or environments.is_untrusted(state, step)


def task_digest(state: State, task: TaskRow, authority: Level) -> str:
    """Hash exactly what an approval of a task covers."""
    return digest([state.mission.id, task.id, authority, visibility.fingerprint(state, task.id)])


def for_task(state: State, task: TaskRow, authority: Level) -> Blocker:
    """Describe a task for the operator to approve."""
    step = state.step(task.id)
    lines = [IN_DOUBT] if task.in_doubt else []
    if step.summary:
        checks = [each for need in state.steps(step.task.needs) for each in need.required or []]
        lines += [step.summary, _summarize(evidence_of_needs(state, step), checks)]
    else:
        item = [f"item: {canonical(step.member.item)}"] if step.member else []
        network = step.task.network
        hosts = network and f"network: {'all that its host can reach' if network is True else ', '.join(network)}"
        env = state.request.specification.env | step.task.env
        lines += [step.task.kind.label, *item, f"env: {canonical(env)}" if env else ""]
        lines += [f"authority: {authority}", hosts or ""]
        lines += file_lines(visibility.consumed(state, step))
    shown = task_digest(state, task, authority)
    return Blocker(missing="approval", name=task.id, detail="\n".join(filter(None, lines)), digest=shown)


def change_to_approve(state: State, step: Step) -> Changed | None:
    """For a step that is approved by what it changes, return what the verifier found that to be."""
    if not step.approved_by_change:
        return None
    return next((item.changed for item in evidence_of_needs(state, step) if item.changed), {})


def due_questions(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> list[RequiredCheck]:
    """List the checks that the operator's next answer decides: a gate, or else one that alone stands before a pass."""
    left = verdict.unmet_checks(state, attempt, evidence)
    if not left or not verdict.is_clean(state, attempt, evidence):
        return []
    # A built-in check goes to the operator only once the verifier has tried it.
    tried = {item.key for item in evidence}
    if gates := [each for each in left if each.gate and each.key in tried]:
        return gates
    if not all(each.question and (each.key in tried or not each.built_in) for each in left):
        return []
    return [each for each in left if each.built_in] if left[0].built_in else left[:1]


def next_confirmation(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> Blocker | None:
    """Return the next question for the operator, if one is due."""
    if not (due := due_questions(state, attempt, evidence)):
        return None
    files, keys = visibility.subject(state, attempt, due[0]), {each.key for each in due}
    if due[0].gate:
        detail = "\n".join(item.output for item in evidence if item.key in keys)
    elif attempt.task and state.step(attempt.task).inserted:
        detail = _summarize(evidence, required_checks.of_attempt(state, attempt))
    elif figures := next((item.challenge for item in evidence if item.key in keys), None):
        detail = "\n".join([*figures.lines(), *file_lines(files)])
    else:
        detail = "\n".join(file_lines(files))
    exceptions = [each for item in evidence if item.key in keys for each in item.exceptions]
    shown = digest([due[0].key, due[0].check, files, *exceptions])
    return Blocker(missing="approval", name=" ".join(each.question or "" for each in due), detail=detail, digest=shown)


def answers(state: State, attempt: AttemptRow, result: Result, words: str) -> list[Evidence]:
    """Turn the operator's answer into evidence for each check that was asked about, with the exceptions it covers."""
    tree = next((item.tree for item in attempt.evidence if item.tree), None)
    exceptions = {item.key: item.exceptions for item in attempt.evidence}
    return [
        each.evidence(result, "\n".join([words, *exceptions.get(each.key, [])]), by_operator=True).model_copy(
            update={"tree": tree}
        )
        for each in due_questions(state, attempt, attempt.evidence)
    ]


def file_lines(files: Files) -> list[str]:
    return first_few([f"{path}  sha256:{blob.sha256}" for path, blob in sorted(files.items())], MOST_FILES_SHOWN)


def evidence_of_needs(state: State, step: Step) -> list[Evidence]:
    return [item for need in state.tasks(step.task.needs) for item in state.attempt(need.passed_token or "").evidence]


def _summarize(evidence: list[Evidence], checks: list[RequiredCheck]) -> str:
    """List each check's result, with what the built-in ones found, and then the diff."""
    built_in = {each.key for each in checks if each.built_in}
    lines = []
    for item in {item.key: item for item in evidence if item.key}.values():
        # An output may be cut, and the operator has to see every exception that an answer covers.
        found = "\n".join(item.exceptions) if item.exceptions and not item.result else item.output
        lines.append(f"{item.result or 'open'}: {item.label}")
        lines += [indent(found, "  ")] if found and item.key in built_in and not item.changed else []
        lines += [f"  {line}" for line in item.challenge.lines()] if item.challenge else []
    return "\n".join([*lines, *(f"\n{item.output}" for item in evidence if item.changed)])
