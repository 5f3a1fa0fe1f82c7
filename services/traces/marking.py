"""An instrumented agent also sends traces while we call it. A mark keeps those from passing for production runs."""

import secrets

# Every span inherits the trace state of its parent, across services too. The SDK sets the same mark.
MARK = "shipworthy=run"


def marking_headers(mode: str) -> dict[str, str]:
    """W3C Trace Context, which an instrumented HTTP server takes for the parent of its spans, and the mode."""
    ids = secrets.token_hex(24)
    return {"traceparent": f"00-{ids[:32]}-{ids[32:]}-01", "tracestate": MARK, "Shipworthy-Mode": mode}
