"""`make libraries`: each library at both grades against its known failures. Prints Markdown.

Exits 1 if a library fails a case that is not listed, or passes one that is. With `--update` it
brings the lists up to date. Any other argument names a list, and runs only that one.
"""

import json
import runpy
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from logitcheck.model.ids import CaseId
from logitcheck.model.operations import OPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.precision import STORED_GRADES as GRADES

HERE = Path(__file__).parent
THREE = ("softmax", "log_softmax", "logsumexp")
SOFT = "--op soft_cross_entropy"
# Each is a list of known failures, named for its package, with what follows --call.
LIBRARIES = {
    "scipy": [f"scipy.special:{op}" for op in THREE],
    "torch": [
        *(f"torch:{op}" for op in THREE),
        "torch.nn.functional:cross_entropy",
        f"torch.nn.functional:cross_entropy {SOFT}",
        "wrapped_torch.py:kl_div",
    ],
    "torch.attention": ["torch.nn.functional:scaled_dot_product_attention --attention bhsd"],
    "jax": [f"jax.nn:{op}" for op in THREE],
    "optax": [
        "optax:softmax_cross_entropy_with_integer_labels",
        f"optax:softmax_cross_entropy {SOFT}",
    ],
    "optax.safe": [f"optax:safe_softmax_cross_entropy {SOFT}"],
    "liger_kernel": [
        "liger.py:cross_entropy --in-place --dtype float32 --dtype float16 --timeout 120"
    ],
    "onnxruntime": [f"onnx_runtime.py:{op}" for op in THREE],
    "transformers": [
        "transformers_sampling.py:filter --returns logits",
        "transformers_sampling.py:sample",
    ],
    "llama_cpp": [
        f"llama_cpp_sampling.py:{function} --order llama.cpp --dtype float32"
        for function in ("filter --returns logits", "sample")
    ],
}


def named_version(package):
    if package == "llama_cpp":
        return f"llama.cpp b{runpy.run_path(HERE / 'llama_cpp_sampling.py')['BUILD']}"
    return f"{package} {version(package)}"


def check(job):
    """Whether the run is as listed, and for each operation and dtype the cases run and failed."""
    library, function, grade = job
    known = f"known/{library}-{grade}.txt"
    with tempfile.TemporaryDirectory() as scratch:
        report, junit = Path(scratch, "report.json"), Path(scratch, "junit.xml")
        command = [sys.executable, "-m", "logitcheck", "run", "--call", *function.split()]
        command += ["--grade", grade, "--json", report, "--junit", junit]
        command += [
            "--write-known-failures" if "--update" in sys.argv else "--known-failures",
            known,
        ]
        done = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
        (port,) = json.loads(report.read_text())["ports"]
        is_as_listed = not port["problems"] if "--update" in sys.argv else done.returncode == 0
        if not is_as_listed:
            print(done.stdout + done.stderr, file=sys.stderr)
        cases = ElementTree.parse(junit).iter("testcase")
        passed = [case.get("name") for case in cases if not len(case)]
    failed = port["known_failures"] + [failure["id"] for failure in port["failures"]]
    ran, failed = (
        Counter(CaseId.parse(each)[::3] for each in ids) for ids in (passed + failed, failed)
    )
    return is_as_listed, ran, failed


if __name__ == "__main__":
    names = [name for name in LIBRARIES if name in sys.argv] or LIBRARIES
    jobs = [(name, f, grade) for name in names for f in LIBRARIES[name] for grade in GRADES]
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(jobs, pool.map(check, jobs), strict=True))
    print(f"| library | function | operation | {' | '.join(DTYPE_NAMES)} |\n{'|---' * 7}|")
    for library, function, _ in jobs[:: len(GRADES)]:
        (_, ran, stable), (_, _, strict) = (results[library, function, grade] for grade in GRADES)
        package, name = library.partition(".")[0], function.split()[0].partition(":")[2]
        for op in (op for op in OPS if any(ran[op, dtype] for dtype in DTYPE_NAMES)):
            cells = [
                f"{stable[op, d]} / {strict[op, d]}" if ran[op, d] else "none" for d in DTYPE_NAMES
            ]
            named = (
                ["", "", "its gradient"]
                if op.endswith("_backward")
                else [named_version(package), f"`{name}`", f"`{op}`"]
            )
            print(f"| {' | '.join(named + cells)} |")
    sys.exit(not all(as_listed for as_listed, _, _ in results.values()))
