"""`make libraries`: each library at both grades against its known failures. Prints Markdown.

Exits 1 if a library fails a case that is not listed, or passes one that is.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.precision import STORED_GRADES as GRADES

HERE = Path(__file__).parent
THREE = ("softmax", "log_softmax", "logsumexp")
LIBRARIES = {
    "scipy": [f"scipy.special:{op}" for op in THREE],
    "torch": [*(f"torch:{op}" for op in THREE), "torch.nn.functional:cross_entropy"],
    "jax": [f"jax.nn:{op}" for op in THREE],
    "onnxruntime": [f"onnx_runtime.py:{op}" for op in THREE],
    "transformers": ["transformers_sampling.py:filter", "transformers_sampling.py:sample"],
}


def check(job):
    """Whether the run is as listed, and for each dtype the cases run and failed."""
    library, function, grade = job
    with tempfile.TemporaryDirectory() as scratch:
        report, junit = Path(scratch, "report.json"), Path(scratch, "junit.xml")
        command = [sys.executable, "-m", "logitcheck", "run", "--call", function, "--grade", grade]
        command += [
            "--known-failures",
            f"known/{library}-{grade}.txt",
            "--json",
            report,
            "--junit",
            junit,
        ]
        done = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
        if done.returncode:
            print(done.stdout + done.stderr, file=sys.stderr)
        (port,) = json.loads(report.read_text())["ports"]
        passed = [
            case.get("name") for case in ElementTree.parse(junit).iter("testcase") if not len(case)
        ]
    failed = port["known_failures"] + [failure["id"] for failure in port["failures"]]
    ran, failed = (
        Counter(each.rpartition("/")[2] for each in ids) for ids in (passed + failed, failed)
    )
    return done.returncode == 0, ran, failed


if __name__ == "__main__":
    jobs = [
        (name, f, grade)
        for name, functions in LIBRARIES.items()
        for f in functions
        for grade in GRADES
    ]
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(jobs, pool.map(check, jobs), strict=True))
    print(f"| library | operation | {' | '.join(DTYPE_NAMES)} |\n{'|---' * 6}|")
    for library, function, _ in jobs[:: len(GRADES)]:
        (_, ran, stable), (_, _, strict) = (results[library, function, grade] for grade in GRADES)
        cells = [f"{stable[d]} / {strict[d]}" if ran[d] else "none" for d in DTYPE_NAMES]
        print(
            f"| {library} {version(library)} | `{function.partition(':')[2]}` | {' | '.join(cells)} |"
        )
    sys.exit(not all(as_listed for as_listed, _, _ in results.values()))
