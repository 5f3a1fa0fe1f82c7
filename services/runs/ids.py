"""Reading run ids. Experiments' runs and production's share one id space, and only this module tells them apart.

`activities.contracts.run_id` makes the former, since workflows need it too.
"""

import re


def run_id_sql(experiment_id: str, seq: str) -> str:
    """The id of an experiment's run in SQL, from two SQL expressions."""
    return f"{experiment_id} || '-run-' || ({seq} + 1)"


def in_experiment(run: str) -> tuple[str, int] | None:
    """The experiment and the `seq` of an experiment's run; None for any other id, such as a production run's."""
    found = re.fullmatch(r"(\w+)-run-([1-9][0-9]{0,8})", run)
    return (found[1], int(found[2]) - 1) if found else None


def split_run_id(run: str) -> tuple[str, int]:
    """`in_experiment`, for an id that is known to be of an experiment's run."""
    if (place := in_experiment(run)) is None:
        raise ValueError("Not the id of an experiment's run.")
    return place
