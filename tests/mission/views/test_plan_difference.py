"""A proposed plan against the last one."""

from mission.domain.mission_file import Task
from mission.domain.plans import PlannedTask
from mission.views.plan_difference import TaskDifference


def test_a_command_stands_unescaped_and_cannot_pass_for_another_key():
    before = PlannedTask(task=Task(run="make", approval=True))
    after = PlannedTask(task=Task(run='make "all"\n\tcd é\napproval: true\n'))
    assert TaskDifference("work", before, after).definition().split("\n") == [
        "-run: make",
        "-approval: true",
        "+run: |",
        '+  make "all"',
        "+  \tcd é",
        "+  approval: true",
    ]
