"""`make bench`: each target beside its baseline, on inputs drawn afresh. Prints Markdown.

Name sections to run only those: `bench.py rows vectors`.
"""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import mpmath
import numpy as np
import scipy.special
from timing import COMMAND, best, calls, command, duration, figure, heading, process, row

import logitcheck
from logitcheck.harness import ports
from logitcheck.harness.ports import BUNDLED_PORTS

RANDOM = np.random.default_rng()
VOCABULARY = 50_257
RELEASE = "35cf27d"  # 0.1.0


def logits(*shape, dtype="float32"):
    return RANDOM.normal(0, 3, shape).astype(dtype)


def saved(name, *shape, dtype="float32"):
    np.save(name, logits(*shape, dtype=dtype))
    return f"{name}.npy"


def faster(work, seconds, baseline, target):
    ratio = baseline / seconds
    missed = " (missed)" * (ratio < target)
    row(
        work,
        duration(seconds),
        duration(baseline),
        f"{figure(ratio)}× the rate{missed}",
        f"{target}×",
    )


def slower(work, seconds, baseline, target):
    ratio = seconds / baseline
    missed = " (missed)" * (ratio > target)
    row(work, duration(seconds), duration(baseline), f"{ratio:.2f}× the time{missed}", f"{target}×")


def mpmath_softmax(z):
    z = [mpmath.mpf(each) for each in z.tolist()]
    peak = max(z)
    weights = [mpmath.exp(each - peak) for each in z]
    total = mpmath.fsum(weights)
    return [float(each / total) for each in weights]


def assertions():
    import torch
    from torch.nn.functional import cross_entropy

    target = torch.tensor(RANDOM.integers(VOCABULARY, size=256))

    def gradient(z):
        z = z.detach().requires_grad_()
        return torch.autograd.grad(cross_entropy(z, target), z)[0]

    def unproved(function, z, got):
        torch.testing.assert_close(got, function(z.double()).to(got.dtype))

    mean = {"target": target, "reduction": "mean"}
    for (op, function, settings, goal), dtype in product(
        (
            ("softmax", partial(torch.softmax, dim=-1), {}, 3),
            ("cross_entropy", partial(cross_entropy, target=target, reduction="none"), {"target": target}, 2),
            ("cross_entropy", partial(cross_entropy, target=target), mean, 2),
            ("cross_entropy_backward", gradient, mean | {"upstream": 1.0}, 2),
        ),
        ("float32", "bfloat16"),
    ):  # fmt: skip
        z = torch.tensor(logits(256, VOCABULARY)).to(getattr(torch, dtype))
        got = function(z.float()).to(z.dtype)
        ours = partial(logitcheck.assert_conforms, op, z, got, **settings)
        what = f"`assert_conforms`, {'mean ' * ('reduction' in settings)}`{op}`, {dtype}"
        faster(what, best(ours, 7), best(partial(unproved, function, z, got), 7), goal)


def rows():
    line = json.dumps(logits(8).tolist()).encode()
    cat = partial(subprocess.run, ["/bin/cat"], input=line, stdout=subprocess.PIPE)
    per_process = best(lambda: [cat() for _ in range(500)]) / 500
    seconds = command("fuzz", "cpp", "--seed", "random", "--cases", 100_000)
    faster("`fuzz cpp`, 100,000 cases", seconds, 100_000 * per_process, 20)
    file = saved("most", 2_000_000, 8)
    for name, port in (("cpp", ["cpp"]), ("SciPy", ["--call", "scipy.special:softmax"])):
        seconds = command("run", *port, "--op", "softmax", "--logits", file)
        faster(f"{name}, 2,000,000 float32 rows of 8", seconds, 2_000_000 * per_process, 500)
    per_row = best(lambda: mpmath_softmax(logits(VOCABULARY)))
    for dtype in ("float32", "float64"):
        file = saved("short", 200_000, 8, dtype=dtype)
        seconds = command("run", "cpp", "--op", "softmax", "--logits", file)
        faster(f"cpp, 200,000 {dtype} rows of 8", seconds, 200_000 * per_process, 80)
    for dtype, grade, target in (
        ("float32", "stable", 70),
        ("float32", "accurate", 70),
        ("float64", "strict", 50),
    ):
        file = saved("long", 256, VOCABULARY, dtype=dtype)
        seconds = command(
            "run", "--call", "scipy.special:softmax", "--logits", file, "--grade", grade
        )
        faster(f"SciPy, 256 {dtype} rows of 50,257 at {grade}", seconds, 256 * per_row, target)


def scaling():
    arguments = ("run", "cpp", "--op", "softmax", "--logits")
    few, many = saved("few", 200_000, 8), saved("many", 2_000_000, 8)
    slower("ten times the rows", command(*arguments, many), command(*arguments, few), 12)
    # Measured from a small process, since a child starts with its parent's peak.
    probe = "import sys, timing; print(timing.process(*sys.argv[1:]))"
    small, large = (
        int(subprocess.check_output([sys.executable, "-c", probe, COMMAND, *arguments, Path(file).absolute()], cwd=Path(__file__).parent))
        for file in (few, many)
    )  # fmt: skip
    growth, mapped = (large - small) / 1e6, Path(many).stat().st_size / 1e6
    missed = " (missed)" * (growth > mapped)
    row("their added memory", f"{growth:.0f} MB", f"{mapped:.0f} MB", f"{growth / mapped:.2f}× the input{missed}", "1×")  # fmt: skip


def vectors():
    alone = 0
    for name in BUNDLED_PORTS:
        launch = ports.bundled(name).launch(download=True)
        recorder = shlex.join(["sh", "-c", 'tee requests | "$@"', "sh", *launch.argv])
        process(COMMAND, "run", "--cmd", recorder, "--grade", "strict", env=launch.env)

        def replay(launch=launch):
            with open("requests", "rb") as requests:
                process(*launch.argv, stdin=requests, env=launch.env)

        alone += best(replay)
    slower("four ports, every vector", command("run"), alone, 1.5)


def release():
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
    Path("release").mkdir()
    subprocess.run(["tar", "-x", "-C", "release"], input=archive, check=True)
    process(sys.executable, "-m", "compileall", "release/src")
    env = os.environ | {"PYTHONPATH": str(Path("release/src").absolute())}
    then = best(lambda: process(sys.executable, "-m", "logitcheck", "run", env=env))
    faster("four ports, the 0.1.0 vectors", command("run", "--vectors", "release/vectors"), then, 2)


def jax():
    env = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    env["LOGITCHECK_CACHE"] = "empty-cache"
    run = partial(process, COMMAND, "run", "--call", "jax.nn:softmax", env=env, status=1)
    first = best(run, 1)  # it overflows on long float16 rows, so it fails
    faster("`jax.nn:softmax` with its gradient, the second time", best(run, 1), first, 3)


def startup():
    numpy = best(lambda: process(sys.executable, "-c", "import numpy"))
    slower("`--help`", command("--help"), numpy, 0.8)
    slower("`explain` on three logits", command("explain", *logits(3)), numpy, 2.2)


def reference():
    for op, target in (("softmax", 1.2), ("log_softmax", 1.4), ("logsumexp", 0.5)):
        for shape in ((3,), (VOCABULARY,), (256, VOCABULARY)):
            for dtype in ("float32", "float64"):
                z = logits(*shape, dtype=dtype)
                both = (partial(getattr(m, op), z, axis=-1) for m in (logitcheck, scipy.special))
                size = " × ".join(f"{n:,}" for n in shape)
                slower(f"`{op}`, {size} {dtype}", *calls(*both), target)


def others():
    heading("work", "small", "time", "large", "time")

    def pair(work, small, first, large, second):
        row(work, small, duration(first), large, duration(second))

    def capture(name, count, length):
        for file, t in ((f"{name}-a", 0.7), (f"{name}-b", 1.0)):
            content = {"logits": saved(file, count, length), "temperature": t, "top_k": 50, "top_p": 0.9}  # fmt: skip
            Path(f"{file}.json").write_text(json.dumps(content))
        return command("diagnose", f"{name}-a.json", f"{name}-b.json")

    def conforms(op, *shape, **more):
        z, settings = logits(*shape), {}
        if "cross_entropy" in op:
            targets = RANDOM.integers(shape[-1], size=shape[:-1])
            settings = {"target": targets, "ignore_index": -100, "reduction": "mean"}
        if op.endswith("_backward"):
            settings["upstream"] = 1.0 if settings else logits(*shape)
        settings |= more
        got = getattr(logitcheck, op)(z, **settings)
        return next(calls(partial(logitcheck.assert_conforms, op, z, got, **settings)))

    def plugin(settings):
        Path("test_gate.py").write_text(f"import logitcheck\ntest_it = logitcheck.conformance({settings})")  # fmt: skip
        return best(lambda: process(sys.executable, "-m", "pytest", "test_gate.py"))

    fuzz = partial(command, "fuzz", "cpp", "--seed", "random", "--cases")
    pair("`fuzz cpp`", "100 cases", fuzz(100), "2,000 cases", fuzz(2000))
    add = command("vectors", "add", "one.json", *logits(3))
    pair(
        "`vectors add`, `build`", "one case", add, "the suite", command("vectors", "build", "built")
    )
    validate = partial(command, "vectors", "validate")
    pair("`vectors validate`", "one case", validate("one.json"), "the suite", validate())
    pair("`vectors validate --changed`", "one case", validate("one.json", "--changed"), "the suite", validate("--changed"))  # fmt: skip
    pair("`diagnose`", "3 logits", capture("s", 1, 3), "64 × 50,257", capture("l", 64, VOCABULARY))
    for op, more in (
        ("softmax_backward", {}),
        ("log_softmax_backward", {}),
        ("entropy", {}),
        ("cross_entropy_backward", {"label_smoothing": 0.1}),
        ("cross_entropy_backward", {"softcap": 30}),
        ("filter", {"top_p": 0.9}),
    ):
        what = ", ".join([f"`assert_conforms`, `{op}`", *(f"`{name}`" for name in more)])
        small, large = conforms(op, 3, **more), conforms(op, 256, VOCABULARY, **more)
        pair(what, "3 logits", small, "256 × 50,257", large)
    Path("eager.py").write_text("import scipy.special\ndef attention(q, k, v):\n    return scipy.special.softmax(q @ k.mT / 4, axis=-1) @ v")  # fmt: skip
    attending = partial(command, "run", "--call", "eager.py:attention", "--attention", "bhsd", "--dtype", "float32")  # fmt: skip
    one = attending("--select", "softmax/ties/*")
    pair("`--attention`, NumPy in float32", "one family", one, "every vector", attending())
    one = plugin("port='cpp', select='softmax/ties/*'")
    pair("pytest plugin, cpp", "one family", one, "every vector", plugin("port='cpp'"))
    check = partial(logitcheck.check, scipy.special.softmax, dtype="float32")
    one = best(partial(check, select="softmax/ties/*"))
    pair("`check`, SciPy in float32", "one family", one, "every vector", best(check))
    padded = partial(command, "run", "cpp", "--op", "softmax", "--multiple-of", 8)
    one = padded("--select", "softmax/ties/*")
    pair("`run cpp --multiple-of 8`", "one family", one, "softmax's vectors", padded())
    small, large = saved("ten", 10, 8), saved("all", 200_000, 8)
    page = partial(command, "run", "cpp", "--op", "softmax", "--html", "page.html", "--logits")
    pair("`run cpp --html`", "10 rows of 8", page(small), "200,000 rows", page(large))
    Path("wrong.py").write_text("def softmax(x, axis=-1, temperature=1):\n    return x * 0 - 1")
    wrong = partial(command, "run", "--call", "wrong.py:softmax", "--json", "out.json", status=1)
    pair("every case fails, `--json`", "softmax's vectors", wrong(), "200,000 rows", wrong("--logits", large))  # fmt: skip
    np.savetxt("rows.csv", logits(200_000, 8), delimiter=",")
    np.savetxt("row.csv", logits(10, 8), delimiter=",")
    text = partial(command, "run", "cpp", "--op", "softmax", "--logits")
    pair("`run cpp` on CSV", "10 rows of 8", text("row.csv"), "200,000 rows", text("rows.csv"))


SECTIONS = {
    each.__name__: each
    for each in (assertions, rows, scaling, vectors, release, jax, startup, reference, others)
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        process(COMMAND, "run", "--select", "softmax/single/*")  # so that every port is built
        heading("work", "time", "baseline", "ratio", "target")
        for section in sys.argv[1:] or SECTIONS:
            SECTIONS[section]()
