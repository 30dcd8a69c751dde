"""Run the command as a user would, and read its JSON report."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import forking

TESTS = Path(__file__).parent
ROOT = TESTS.parent
COMMAND = str(Path(sys.executable).with_name("logitcheck"))


@dataclass
class Ran:
    status: int
    out: str
    err: str
    report: dict | None = None

    def says(self, text):
        """Wherever the lines are wrapped."""
        return " ".join(text.split()) in " ".join(self.out.split())

    @property
    def port(self):
        (port,) = self.report["ports"]
        return port

    @property
    def failed_ids(self):
        return [failure["id"] for failure in self.port["failures"]]


def environment(**changes):
    inherited = {k: v for k, v in os.environ.items() if k != "GITHUB_STEP_SUMMARY"}
    return inherited | {"PYTHONPATH": str(TESTS)} | {k: str(v) for k, v in changes.items()}


def logitcheck(*arguments, cwd=None, env=None, stdin="", command=None):
    """With `command`, that program is started afresh."""
    words, env = list(map(str, arguments)), environment(**env or {})
    if command:
        options = {"capture_output": True, "text": True, "timeout": 600}
        done = subprocess.run([command, *words], cwd=cwd, env=env, input=stdin, **options)
    else:
        done = forking.run(words, cwd, env, stdin)
    assert "Traceback" not in done.stderr, done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)


def reported(*arguments, **options):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "report.json")
        ran = logitcheck(*arguments, "--json", file, **options)
        ran.report = json.loads(file.read_text()) if file.exists() else None
    return ran


def python(*arguments):
    """The words that name a Python program as a port."""
    return "--cmd", shlex.join([sys.executable, *map(str, arguments)])


def member(name):
    return python("-m", "zoo", name)


def small(*habit):
    return python(TESTS / "small_port.py", *habit)


# A few dozen short cases, with the one that small_port.py misbehaves on in their midst.
FEW = [word for glob in ("n*", "o*", "pub*") for word in ("--select", f"softmax/{glob}/float64")]
TRIGGER = "softmax/overflow/1000-and-1001/float64"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
