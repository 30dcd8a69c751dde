"""`make causes`: how often the causes are true, on faults that they were not written from.

A language model wrote the faulty kernels from the spec alone. It then labelled each fault with the
causes that are true of it, from their texts and before any had been named. Exits 1 if a false cause
is shown for 3% of them, or a true one first for under 80%. `-v` prints each that is not right.
"""

import json
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from logitcheck.causes.advice import advice_texts
from logitcheck.checks.gate import Gate
from logitcheck.reports.grouping import groups

LABELS = json.loads((Path(__file__).parent / "kernel_labels.json").read_text())


def wording(group):
    """A cause has several, such as `clipped/above`, and the one that is shown must be true."""
    for name, text in advice_texts().items():
        pattern = re.escape(text).replace(r"\{c\}", ".+") + "$"
        if name.partition("/")[0] == group.cause and re.search(pattern, group.explanation):
            return name
    raise LookupError(group.explanation)


def measure(case):
    module, op, faults = case
    function = import_module(module).build(op, *faults)
    found = groups(Gate(function, op=op, dtype="float32").check_whole())
    named = [wording(group) for group in found if group.cause]
    true = {cause for fault in faults for cause in LABELS[module][fault]}
    counts = {
        "faults": 1,
        "a true cause first": bool(named and named[0] in true),
        "no cause": not named,
        "a false cause, first or later": bool(set(named) - true),
        "a group for each fault": len(found) == len(faults),
    }
    if "-v" in sys.argv and (not named or set(named) - true):
        print(f"{op} {'+'.join(faults)}: {named}, not {sorted(true)}", file=sys.stderr)
    return Counter(counts)


if __name__ == "__main__":
    cases = [(name, op, faults) for name in LABELS for op, faults in import_module(name).CASES]
    with ProcessPoolExecutor() as pool:
        measured = list(pool.map(measure, cases))
    rows = {name: Counter() for name in ("single", "in pairs", "all")}
    for (_, _, faults), counts in zip(cases, measured, strict=True):
        rows["in pairs" if faults[1:] else "single"].update(counts)
        rows["all"].update(counts)
    print(f"| | {' | '.join(measured[0])} |\n{'|---' * 6}|")
    for name, counts in rows.items():
        cells = [f"{n} ({n / counts['faults']:.0%})" for n in list(counts.values())[1:]]
        print(f"| {name} | {counts['faults']} | {' | '.join(cells)} |")
    total, true, _, false, _ = rows["all"].values()
    sys.exit(false >= 0.03 * total or true < 0.8 * total)
