"""Time-outs and retries that all activities share."""

from datetime import timedelta
from typing import Any

from temporalio.common import RetryPolicy

# Activities wait out a busy agent or an absent database themselves, so these attempts are for lost workers.
RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=3), maximum_attempts=30)

# An activity may run as long as it needs; its heartbeats are what shows that its worker is alive.
ACTIVITY: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=30),
    "heartbeat_timeout": timedelta(seconds=10),
    "retry_policy": RETRIES,
}
