"""The published table on compiling. Importing this adds it to `tables.TABLES`."""

import store
from tables import _table, published


@published
def first_use() -> str:
    uses = {"step": "import, make and a first step", "planner": "import and the planner's first move"}
    rows = [
        [uses[name], f"{seconds['first']:.1f} s", f"{seconds['compiled']:.2f} s"]
        for name, seconds in store.load("first_use").items()
    ]
    return _table(["from starting Python to the end of", "with an empty cache", "once compiled, median of five"], rows)
