"""No command loses what the user has."""

import hashlib
import json
import os
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from running import COMMAND, FEW, ROOT, TESTS, logitcheck, python, small

from logitcheck.host.errors import CannotCheck
from logitcheck.vectors import building, loading
from logitcheck.vectors.families import FAMILIES


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


@pytest.fixture
def build(here, monkeypatch):
    def only(*names):
        monkeypatch.setattr(building, "FAMILIES", {name: FAMILIES[name] for name in names})
        building.build(Path("d"))

    return only


@pytest.mark.parametrize("name", ["model.bin", "softmax/single.json"])
@pytest.mark.parametrize("is_listed", [True, False])
def test_a_build_keeps_the_users_own_files(here, build, name, is_listed):
    here(f"d/{name}", "mine")
    if is_listed:
        here("d/SHA256SUMS", f"{hashlib.sha256(b'mine').hexdigest()}  {name}\n")
    before = contents()
    if is_listed or name != "model.bin":
        with pytest.raises(CannotCheck, match=r"new folder|would be lost"):
            build("single")
        assert contents() == before
    else:
        build("single")
        assert contents().items() > before.items()


def test_a_build_removes_only_what_an_earlier_one_wrote_and_nobody_changed(here, build):
    build("single", "ties")
    here("d/entropy/ties.json", "edited")
    build("single")
    assert list(Path("d").rglob("ties.json")) == [Path("d/entropy/ties.json")]


def test_a_full_disk_leaves_the_file_whole(here):
    assert logitcheck("vectors", "add", "mine.json", 1, 2).status == 0
    before = contents()
    done = subprocess.run(
        [COMMAND, "vectors", "add", "mine.json", "3", "4"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
    )
    assert (done.returncode, b"was not written" in done.stderr, contents()) == (2, True, before)


def test_cases_added_at_once_all_survive(here):
    with ThreadPoolExecutor(6) as pool:
        added = pool.map(lambda z: logitcheck("vectors", "add", "mine.json", z, 0), range(6))
        assert [ran.status for ran in added] == [0] * 6
    assert len(loading.load([Path("mine.json")])) == 6


def test_a_replaced_file_keeps_its_link_and_its_mode(here):
    here("real.json", "").chmod(0o640)
    Path("link.json").symlink_to("real.json")
    assert logitcheck("run", *small(), *FEW, "--json", "link.json").status == 0
    assert (Path("link.json").is_symlink(), Path("real.json").stat().st_mode & 0o777) == (True, 0o640)  # fmt: skip
    assert json.loads(Path("real.json").read_text())["exit_status"] == 0


@pytest.mark.parametrize(
    "words",
    [
        ("run", "--call", "kernel.py:softmax", "--html", "kernel.py"),
        ("run", "--call", "kernel:softmax", "--write-known-failures", "kernel.py"),
        ("fuzz", "--call", "kernel:softmax", "--junit", "./kernel.py"),
        ("run", *python("mine/port.py"), "--json", "mine/port.py"),
        ("run", "mine", "--json", "mine/port.toml"),
        ("run", "mine", "--html", "kernel.py"),
        ("run", "--cmd", "./port --config=capture.json", "--json", "capture.json"),
        ("run", "mine", "--json", "mine/notes.txt"),
        ("run", "mine", "--vectors", "v", "--json", "v/single.json"),
        ("run", "mine", "--vectors", "v/single.json", "--summary", "v/single.json"),
        ("run", "mine", "--logits", "rows.npy", "--json", "hard-link"),
        ("run", "mine", "--known-failures", "known.txt", "--summary", "known.txt"),
        ("run", "mine", "--json", "new", "--html", "new"),
        ("fuzz", "mine", "--save", "v/single.json", "--json", "v/single.json"),
        ("diagnose", "capture.json", "capture.json", "--json", "rows.npy"),
        ("explain", "rows.npy", "--html", "rows.npy"),
    ],
    ids=lambda words: " ".join(words)[-40:],
)
def test_an_output_that_is_an_input_is_refused(here, words):
    here("kernel.py", "from scipy.special import softmax")
    here("mine/port.py", (TESTS / "small_port.py").read_text())
    here("mine/port.toml", 'run = ["{python}", "port.py"]\nsources = ["*.txt"]')
    here("v/single.json", (ROOT / "vectors/softmax/single.json").read_text())
    here("capture.json", '{"logits": "rows.npy"}')
    shutil.copy(here("known.txt", "# none"), "mine/notes.txt")
    np.save("rows.npy", np.ones(3))
    os.link("rows.npy", "hard-link")
    before, ran = contents(), logitcheck(*words)
    assert (ran.status, "named twice" in ran.err, contents()) == (2, True, before)
