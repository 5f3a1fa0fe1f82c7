"""Have the database refuse an unknown kind or status, and columns that a row of its kind cannot have."""

from alembic import op

revision = "0015"
down_revision = "0014"

_ROLES = "viewer member admin builder"
_CHOICES = {
    "collect_rules": {"when": "decided edited", "to": "candidates draft"},
    "collected_runs": {"status": "candidate accepted rejected"},
    "conversations": {"tool_calls": "none kept purged"},
    "datasets": {"purpose": "user tests branch_cases branch_tests fill trial"},
    "deployments": {"action": "first promote publish rollback"},
    "experiment_progress": {
        "status": "running completed cancelled failed",
        "stop_reason": "cancelled max_cost cost_unknown settled failed",
        "verdict": "better worse undecided",
    },
    "experiments": {"kind": "eval tests fill trial", "derived_by": "rescore retry"},
    "holds": {"status": "pending decided cancelled", "decision": "approve reject edit"},
    "links": {"kind": "first invitation reset sign-in", "role": _ROLES},
    "memberships": {"role": _ROLES},
    "metric_cells": {"grain": "hour day"},
    "production_runs": {"source": "invoked reported trace", "status": "running waiting completed failed cancelled"},
    "proposals": {"kind": "tests fix", "status": "drafting ready failed accepted dismissed"},
    "relay_calls": {"state": "queued sent answered withdrawn lost"},
    "runs": {
        "state": "pending held answered done",
        "outcome": "passed failed incomplete asked error no_scores",
        "fault": "agent judge platform",
    },
    "tokens": {"role": _ROLES},
    "webhook_deliveries": {"status": "pending delivered failed"},
    "workers": {"role": "engine model stopping"},
}
_RULES = {
    "annotations": {"judge": "num_nonnulls(evaluator, agent_id) = 1"},
    "datasets": {"agent": "(agent_id IS NOT NULL) = (purpose IN ('tests', 'branch_tests'))"},
    "endpoints": {"code": "num_nonnulls(image, code_url) = 1"},
    "experiments": {
        "eval": "kind <> 'eval' OR (num_nonnulls(eval_id, branch) = 1 AND (branch IS NULL) = (eval_name IS NULL))",
        "eval_only": (
            "kind = 'eval' OR (num_nonnulls(eval_id, eval_name, main_eval_id, require, sample) = 0 AND NOT stop_early)"
        ),
        "fill_only": "kind = 'fill' OR fills_id IS NULL",
        "eval_or_tests": "kind IN ('eval', 'tests') OR num_nonnulls(snapshot_id, branch, schedule_id) = 0",
        "eval_or_fill": "kind IN ('eval', 'fill') OR num_nonnulls(mapping, source_id) = 0",
        "source": "num_nonnulls(source_id, derived_by, root_number) IN (0, 3)",
    },
}


def upgrade() -> None:
    for table in _CHOICES | _RULES:
        checks = {column: _one_of(column, values) for column, values in _CHOICES.get(table, {}).items()}
        # One statement, so that Postgres reads the table once.
        additions = (
            f"ADD CONSTRAINT ck_{table}_{name} CHECK ({condition})"
            for name, condition in (checks | _RULES.get(table, {})).items()
        )
        op.execute(f"ALTER TABLE {table} {', '.join(additions)}")


def _one_of(column: str, values: str) -> str:
    quoted = ", ".join(f"'{value}'" for value in values.split())
    return f'"{column}" IN ({quoted})'
