"""Random missions and plans, in four flavors."""

import hashlib

from mission.domain.mission_file import Specification, Task
from mission.domain.plans import BaseCommit, PlannedTask, Request
from mission.domain.records import Blob

FLAVORS = ("groups", "batches", "models", "repository")
BLOBS = {text: Blob(sha256=hashlib.sha256(text.encode()).hexdigest(), size=1) for text in "ab"}
STORE = {blob: text.encode() for text, blob in BLOBS.items()}
BASE = BaseCommit(commit="0" * 40, pack=BLOBS["a"], location="/repository", author=("A", "a@localhost"))


class Workload:
    def __init__(self, random, flavor):
        self.random, self.flavor = random, flavor

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, items):
        return [item for item in items if self.chance(0.4)]

    def request(self, reuse_from):
        checks = [{"run": "one"}, {"run": "other", "hidden": True}, *[{"confirm": "?"}] * self.chance(0.3)]
        checks += [{"run": "heavy", "requires": ["gpu"]}] * self.chance(0.2)
        budgets = [{}, {}, {}, {}, {"attempts": 4}, {"time": 15}, {"hidden": 1}]
        keys, deliverable, base = {"checks": [{"run": "whole"}]}, {"file": "last"}, None
        if self.flavor == "models":
            checks += [{"review": "Is it good?"}] * self.chance(0.7)
            budgets += [{"tokens": 400}, {"tokens": 1000}]
            keys |= {"replan": self.chance(0.8), "decider": "model" if self.chance(0.6) else None}
        elif self.flavor == "repository":
            keys["repository"] = {"apply": self.random.choice(["patch", "branch", "merge"])}
            deliverable, base = {}, BASE
        specification = Specification(
            objective="o",
            deliverables={"result": deliverable | {"checks": checks}},
            authority="modify",
            budget=self.random.choice(budgets),
            reuse=self.chance(0.7),
            **keys,
        )
        return Request(specification=specification, base=base, reuse_from=reuse_from)

    def plan(self):
        plan = {}
        for name in [*self.some("abcdefghijklmnopqrst" if self.flavor == "batches" else "abcde"), "last"]:
            keys = {}
            if self.flavor == "repository" and (name == "last" or self.chance(0.5)):
                keys = {"edits": ["src/"], "delivers": ["result"] if name == "last" else []}
            needs = self.some(list(plan)[:2] if self.flavor == "batches" else plan)
            if self.chance(0.6 if self.flavor == "groups" and name != "last" else 0.15):
                keys |= self._group_keys(name, plan, needs)
            plan[name] = self.task(name, needs, **keys)
        return plan

    def task(self, name, needs, **keys):
        work = {"run": self.random.choice(["one", "one", "other"])}
        if self.flavor in ("models", "repository") and self.chance(0.4):
            work = {"model": "write"} if self.flavor == "models" and self.chance(0.6) else {"agent": "work"}
        chosen = {
            "attempts": self.random.randint(1, 2 if self.flavor == "models" else 3),
            "authority": "modify" if "model" not in work and self.chance(0.12) else None,
            "idempotent": self.chance(0.1),
            "approval": self.chance(0.05),
            "resume": self.chance(0.1 if "run" in work else 0.6),
            "priority": int(self.chance(0.05)),
            "requires": ["gpu"] * self.chance(0.05),
            "checks": [{"review": "Is it good?"}] if self.flavor == "models" and self.chance(0.3) else [],
        }
        return PlannedTask(task=Task(needs=needs, **{"outputs": [name]} | work | chosen | keys))

    def _group_keys(self, name, plan, needs):
        """Choose how a task is a group. An output holds `a` or `b`, which is then the one item."""
        if name == "last" or self.chance(0.2):
            return {"each": ["a", "b"], "keep": "first"}
        sources = [{"of": other} for other, planned in plan.items() if planned.task.each and not planned.task.keep]
        files = [{"from": need} for need in needs if not (plan[need].task.each or self.flavor == "repository")]
        each = self.random.choice([["a", "b"], ["a", "b", "c"], [*"abcde"], *sources * 6, *files * 4])
        # No item of a worker's has this key, so the group is refused.
        output = name + ("-{{ item.key }}" if each in files and self.chance(0.4) else "-{{ item }}")
        tolerate = self.random.choice([None, 1, 1, "50%"])
        return {"each": each, "outputs": [output], "tolerate": tolerate, "attempts": self.random.choice([1, 1, 2])}
