"""A softmax port with no dependencies. `small_port.py HABIT` misbehaves on the logits 1000, 1001."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

habit, *extra = sys.argv[1:] or ["sound"]
HOSTILE = "<script>alert(1)</script>\x1b[2J\x00]]> | `x` ##[error]"


def say(message):
    print(json.dumps(message), flush=habit != "buffers")


def misbehave(reply):
    if habit in ("crashes", "buffers") or (habit == "crashes-once" and not Path(extra[0]).exists()):
        Path(extra[0] if extra else os.devnull).touch()
        print("last words", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if habit == "hostile":
        sys.exit(f"::error::{HOSTILE}")
    if habit == "closes-stdout":
        os.close(1)
    if habit == "spawns":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path(extra[0] + ".part").write_text(f"{os.getpid()} {child.pid}")
        os.rename(extra[0] + ".part", extra[0])
    if habit in ("hangs", "closes-stdout", "spawns"):
        time.sleep(600)
    while habit == "endless-line":
        sys.stdout.write("1" * 65536)
    while habit == "floods-stderr":
        sys.stderr.write("noise " * 10000)
    if habit == "junk":
        print("debug: got here")
    changes = {
        "wrong-id": {"id": 0},
        "too-short": {"result": [1.0]},
        "bare-number": {"result": 1.0},
        "null": {"result": [None, 1.0]},
        "bare-nan": {"result": [math.nan, 1.0]},
        "booleans": {"result": [False, True]},
        "both": {"error": "empty_logits"},
        "neither": {"result": None},
        "refuses": {"result": None, "error": "non_finite_logit"},
        "declines": {"result": None, "error": "declined"},
        "wrong": {"result": [0.5, 0.5]},
    }
    return reply | changes.get(habit, {})


hello = {"protocol": 1, "name": "small", "ops": ["softmax"], "dtypes": ["float64"], "features": []}
if habit == "hostile":
    hello["name"] = f"::{HOSTILE}"
if habit in ("crashes-on-invalid", "wrong-code"):
    hello["features"] = ["validation"]
print(json.dumps(hello | json.loads(extra[0] if habit == "says" else "{}")), flush=True)

for line in sys.stdin:
    request = json.loads(line)
    z = [float(each) for each in request["logits"]]
    if not (z and all(map(math.isfinite, z))):
        if habit == "crashes-on-invalid":
            sys.exit(1)
        say({"id": request["id"], "error": "all_masked"})
        continue
    if habit == "always-crashes":
        sys.exit(3)
    if habit == "chatty":
        sys.stderr.write("log " * 50000)
    peak = max(z)
    weights = [math.exp(each - peak) for each in z]
    total = math.fsum(weights)
    reply = {"id": request["id"], "result": [w / total for w in weights], "unknown": "ignored"}
    say(misbehave(reply) if z == [1000, 1001] else reply)
    if habit == "closes-stdin":
        os.close(0)
        time.sleep(600)

if habit == "says-goodbye":
    print("bye")
if habit == "lingers":
    time.sleep(600)
sys.exit(habit == "exits-1")
