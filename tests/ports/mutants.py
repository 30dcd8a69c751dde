"""`make mutants`: change one token of each port's library at a time, and run the vectors.

A mutant that passes them is then fuzzed. If that fails it, a family is missing.
"""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from logitcheck.host.folders import PORTS

LIBRARIES = {
    "typescript": ["src/softmax.ts", "src/sampling.ts", "src/penalties.ts", "src/axis.ts"],
    "go": ["softmax/softmax.go", "softmax/sampling.go", "softmax/penalties.go", "softmax/axis.go"],
    "cpp": ["softmax.hpp", "sampling.hpp", "axis.hpp"],
}
SWAPS = {
    " + ": " - ", " - ": " + ", " * ": " / ", " / ": " * ", " % ": " / ", " += ": " -= ",
    " -= ": " += ", " /= ": " *= ", " < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > ",
    " == ": " != ", " != ": " == ", " === ": " !== ", " && ": " || ", " || ": " && ",
    "log1p": "expm1", "Log1p": "Expm1", "0": "1", "1": "0", "2": "1", "0.5": "1",
}  # fmt: skip
TOKEN = re.compile(
    "|".join(re.escape(t) if " " in t else rf"(?<![\w-]){re.escape(t)}(?![\w.])" for t in SWAPS)
)
# A comment or a string, in which a change would do nothing.
PROSE = re.compile(r'//.*|/\*[\s\S]*?\*/|"[^"\n]*"|`[^`\n]*`')


def mutations(port):
    for file in LIBRARIES[port]:
        source = (PORTS / port / file).read_text()
        code = PROSE.sub(lambda found: "_" * len(found[0]), source)
        for found in TOKEN.finditer(code):
            line = source.count("\n", 0, found.start()) + 1
            mutant = source[: found.start()] + SWAPS[found[0]] + source[found.end() :]
            yield (
                port,
                file,
                mutant,
                f"{port}/{file}:{line}: {mutant.splitlines()[line - 1].strip()}",
            )


def verdict(mutation):
    port, file, mutant, where = mutation
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(PORTS / port, Path(scratch, "port")))
        (folder / file).write_text(mutant)
        manifest = folder / "port.toml"
        manifest.write_text(manifest.read_text().replace('"-O2"', '"-O0"'))  # it builds sooner

        def status(*arguments):
            command = [sys.executable, "-m", "logitcheck", *arguments, folder, "--timeout", "5"]
            return subprocess.run(command, capture_output=True).returncode

        # A few short families kill most mutants in a fraction of the time.
        quick = [
            f"--select=*/{name}/*" for name in ("ordinary", "invalid", "order", "axis", "filtered")
        ]
        outcome = ("survived", "killed", "not built")[status("run", *quick) or status("run")]
        if outcome == "survived" and status("fuzz", "--cases", "5000"):
            outcome = "MISSED"
    if outcome in ("survived", "MISSED"):
        print(outcome, where, flush=True)
    return port, outcome


if __name__ == "__main__":
    share = float(sys.argv[1]) if sys.argv[1:] else 1.0
    chosen = [each for port in sys.argv[2:] or LIBRARIES for each in mutations(port)]
    chosen = random.Random(0).sample(chosen, round(share * len(chosen)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = Counter(pool.map(verdict, chosen))
    print(
        *(f"{port}: {count} {outcome}" for (port, outcome), count in sorted(outcomes.items())),
        sep="\n",
    )
    sys.exit(any(outcome == "MISSED" for _, outcome in outcomes))
