"""What a run can have, whether it is an experiment's or production's."""
