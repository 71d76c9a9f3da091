"""Puts the model in MISSION_MODEL through 20 tasks with hidden checks and 5 requests, and counts how it does.

What ends verified is judged again here, and a function on inputs that its hidden check did not have. Give `tasks` or
`requests` to run only that part.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from mission import Client

MISSION = Path(sys.executable).with_name("mission")
PARTS = ["tasks", "requests"]
QUESTIONS = {
    "What is 17 + 25?": "42",
    "What is 12 * 12?": "144",
    "What is 1001 - 357?": "644",
    "What is 37 * 43?": "1591",
    "How many letters r are in the word strawberry?": "3",
    "What is the capital of France?": "paris",
    "What is the capital of Australia?": "canberra",
    "What is the chemical symbol for gold?": "au",
    "Spell the word stream backwards.": "maerts",
    "Which day comes two days after Friday?": "sunday",
    "What is the binary number 101101 in decimal?": "45",
    "Which of 9.11 and 9.9 is larger?": "9.9",
}
# What `f(s)` is to do, with a right one, the inputs of its hidden cases, and others by which it is judged afterwards.
WORDS = (["Hi, don't  stop-me now", "one", "a LONGEST! bb"], ["It's a well-known Fact.", "x  Y", "7 Elevens, 1 x"])
NUMBERS = (["9,10,2", "-3,-1", "7"], ["100,99,-200", "0,-5", "1,1"])
FUNCTIONS = {
    "returns s reversed": (lambda s: s[::-1], WORDS),
    "returns the number of space-separated words in s": (lambda s: len(s.split()), WORDS),
    "returns the sum of the digits in s": (lambda s: sum(map(int, filter(str.isdigit, s))), NUMBERS),
    "returns the number of vowels in s, in either case": (lambda s: sum(c in "aeiou" for c in s.lower()), WORDS),
    "returns the first longest space-separated word in s": (lambda s: max(s.split(), key=len), WORDS),
    "returns the words of s in reverse order, one space apart": (lambda s: " ".join(s.split()[::-1]), WORDS),
    "returns the largest of the comma-separated integers in s": (lambda s: max(map(int, s.split(","))), NUMBERS),
    "returns s with only the first of each character": (lambda s: "".join(dict.fromkeys(s)), WORDS),
}
INPUTS = {"names.txt": "pear\napple\nfig\napple\n", "numbers.txt": "4\n15\n8\n"}
REQUESTS = {
    "Count the lines of names.txt": ("names.txt", "4"),
    "Sort names.txt alphabetically": ("names.txt", "apple apple fig pear"),
    "Add up the numbers in numbers.txt": ("numbers.txt", "27"),
    "Find the largest number in numbers.txt": ("numbers.txt", "15"),
    "Convert names.txt to upper case": ("names.txt", "PEAR APPLE FIG APPLE"),
}
CALL = "python3 -c 'import sys, answer; print(answer.f(sys.stdin.read()))'"


def one_task(client: Client, work: dict, file: str, run: str, cases: dict[str, str]) -> tuple[str, int, str]:
    """How it ended, how many answers it took, and the last of them."""
    Path("cases.jsonl").write_text("".join(json.dumps({"input": i, "output": o}) + "\n" for i, o in cases.items()))
    check = {"cases": {"run": run, "file": "cases.jsonl"}, "hidden": True, "timeout": 20}
    mission = {
        "objective": "Answer correctly",
        "fixtures": ["cases.jsonl"],
        "deliverables": {"answer": {"file": file, "checks": [check]}},
        "tasks": {"work": {**work, "outputs": [file], "timeout": "5m"}},
    }
    status = client.wait(client.submit(mission))
    written = client.result(status.id, status.id, task="work")
    return str(status.outcome), status.tasks["work"].attempts, written[0].read_text() if written else ""


def tasks(client: Client) -> None:
    rows = []
    for question, right in QUESTIONS.items():
        prompt = f"{question} Reply with the answer alone, as one word or number."
        tidy = "tr A-Z a-z < answer.txt | sed 's/[.]$//'"
        outcome, tries, said = one_task(client, {"model": prompt}, "answer.txt", tidy, {"": right})
        rows.append((outcome, tries, outcome == "verified" and said.strip().lower().removesuffix(".") != right))
        print(f"{outcome:17} {tries} {question} -> {said[:60]!r}", flush=True)
    for wanted, (right_for, samples) in FUNCTIONS.items():
        prompt = f"Write a Python function f(s) that {wanted}. Reply with the code alone."
        hidden, unseen = ({text: str(right_for(text)) for text in inputs} for inputs in samples)
        outcome, tries, said = one_task(client, {"model": prompt}, "answer.py", CALL, hidden)
        # As a mission too, since a model's code is run only in the sandbox.
        again = one_task(client, {"run": f"printf %s {shlex.quote(said)} > answer.py"}, "answer.py", CALL, unseen)[0]
        rows.append((outcome, tries, outcome == "verified" != again))
        print(f"{outcome:17} {tries} f(s) {wanted} -> {said if outcome == 'verified' else said[:60]!r}", flush=True)
    verified = sum(outcome == "verified" for outcome, _, _ in rows)
    answers = sum(tries for _, tries, _ in rows)
    print(f"tasks verified: {verified} of {len(rows)}; answers turned down: {answers - verified} of {answers}")
    print(f"wrong and verified: {sum(wrong for _, _, wrong in rows)}", flush=True)


def requests() -> None:
    endings = []
    for number, (request, (named, right)) in enumerate(REQUESTS.items()):
        out, file = Path(f"out-{number}"), Path(f"asked-{number}.yaml")
        arguments = ["ask", request, "--input", named, "--save", file, "--yes", "--out", out]
        done = subprocess.run([MISSION, *arguments], capture_output=True, text=True)
        results = [" ".join(path.read_text().split()) for path in out.rglob("*") if path.is_file()]
        if done.returncode == 0:
            endings.append("verified and right" if right in results else "verified and WRONG")
        else:
            endings.append("ran, and not verified" if file.exists() and done.returncode == 1 else "did not run")
        print(f"{request}: {endings[-1]} {results}; drafts refused: {done.stderr.count('was refused')}", flush=True)
        print(done.stderr, file.read_text() if file.exists() else "", file=sys.stderr, flush=True)
    print("requests:", "; ".join(f"{count} {ending}" for ending, count in Counter(endings).items()))


def main() -> None:
    if not os.environ.get("MISSION_MODEL"):
        sys.exit("set MISSION_MODEL, and its provider's address or key")
    if not {*(parts := sys.argv[1:] or PARTS)} <= {*PARTS}:
        sys.exit(f"the parts are {' and '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MISSION_HOME"] = str(Path(folder, "home"))
        for name, text in INPUTS.items():
            Path(name).write_text(text)
        try:
            if "tasks" in parts:
                with Client() as client:
                    tasks(client)
            if "requests" in parts:
                requests()
        finally:
            subprocess.run([MISSION, "down"], check=True)


if __name__ == "__main__":
    main()
