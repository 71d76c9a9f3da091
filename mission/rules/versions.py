"""Every version of the rules. A mission keeps the one that it was created under, and is audited by it.

A released version never changes. To tighten a rule, add the next version, as docs/contributing.md shows.
"""

from dataclasses import replace

from mission.rules import diagnosis, environments, group_graph
from mission.rules.admission import (
    check_files,
    check_rules,
    environment_rules,
    group_rules,
    pipeline_rules,
    plan_rules,
    specification_rules,
    weakening,
)
from mission.rules.coding import change_questions, change_steps, repository_rules
from mission.rules.rule_set import RuleSet

V1 = RuleSet(
    version=1,
    admission=(
        specification_rules.paths,
        specification_rules.deliverables,
        specification_rules.purpose,
        repository_rules.of_specification,
        plan_rules.coverage,
        plan_rules.each_task,
        plan_rules.producers,
        plan_rules.cycles,
        repository_rules.of_plan,
        specification_rules.inspections,
        check_rules.each_check,
        # These two refuse only what that release could not parse.
        pipeline_rules.urls,
        pipeline_rules.no_later_keys,
    ),
    file_admission=(plan_rules.file_overlaps, repository_rules.of_files),
    weakening=(weakening.lost_checks, weakening.bypassed_approvals, repository_rules.widened_edits),
    compilers=(diagnosis.add_symptom_step, change_steps.add_closing_steps),
    member_admission=(),
    most_losses=5,
    most_repeats=3,
    most_drafts=3,
    first_backoff_seconds=0.5,
    longest_backoff_seconds=60,
    longest_outage_wait_seconds=300,
)

V2 = replace(
    V1,
    version=2,
    stops_at_broken_check=True,
    reuses=True,
    admission=(
        *V1.admission,
        repository_rules.of_proof,
        pipeline_rules.parameters,
        pipeline_rules.env,
        pipeline_rules.resume,
        group_rules.each_group,
        environment_rules.declarations,
    ),
    file_admission=(*V1.file_admission, pipeline_rules.task_inputs, group_rules.item_files, environment_rules.files),
    member_admission=(
        group_rules.each_member,
        repository_rules.of_members,
        *V1.file_admission,
        pipeline_rules.task_inputs,
    ),
    weakening=(
        *V1.weakening,
        pipeline_rules.changed_views,
        check_files.changed_check_files,
        group_rules.widened_groups,
        environment_rules.changed_files,
        weakening.chosen_agents_and_models,
        weakening.added_hosts,
    ),
    compilers=(
        *V1.compilers,
        change_steps.prove_competitors,
        change_questions.add_questions,
        environments.add_steps,
        group_graph.add_traits,
    ),
    challenged_authors=("model", "mcp", "submitter"),
)

RULE_SETS = {rules.version: rules for rules in (V1, V2)}


def latest() -> RuleSet:
    """Return the rules that a new mission gets."""
    return RULE_SETS[max(RULE_SETS)]
