"""A tiny extractor. Replace the body of `agent` with a call to your own. It may return JSON as text too."""

import re
from typing import Any


def agent(invoice: str) -> dict[str, Any]:
    return {
        "number": re.findall(r"Invoice (\w+)", invoice)[0],
        "total": re.findall(r"Total ([\d,.]*\d)", invoice)[0],
        "lines": [{"sku": sku, "count": int(count)} for count, sku in re.findall(r"(\d+) x (\w+)", invoice)],
    }
