"""Installed outside the checkout, the spec, the vectors and the ports come along."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from running import ROOT, logitcheck, reported


def sh(*command, **options):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


def installed_files():
    (package,) = Path("env").glob("lib/*/site-packages/logitcheck")
    files = (file for file in package.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {file.relative_to(package): file.read_bytes() for file in files}


def test_from_a_wheel_and_from_a_git_url(here, tmp_path):
    shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*_cache", ".git", ".venv*"))
    sh(
        sys.executable, "-m", "build", "--outdir", "dist", "source"
    )  # the wheel comes from the sdist
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "all"]):
        sh("git", *step, cwd="source")
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    pip = (sys.executable, "-m", "pip", "--python", "env/bin/python")
    installed = {"command": tmp_path / "env/bin/logitcheck", "env": {"PYTHONPATH": ""}}
    np.save("rows.npy", np.eye(3, dtype=np.float32))

    sh(*pip, "install", "--no-compile", next(Path("dist").glob("*.whl")))
    from_wheel = installed_files()
    sh(*pip, "uninstall", "--yes", "logitcheck")
    sh(*pip, "install", "--no-compile", f"git+{(tmp_path / 'source').as_uri()}")
    assert installed_files() == from_wheel
    assert Path("causes/advice.toml") in from_wheel
    for folder in ("spec", "vectors", "ports"):
        for file in (ROOT / folder).rglob("*.*"):
            assert from_wheel[Path("bundled", file.relative_to(ROOT))] == file.read_bytes()

    ran = reported(
        "run",
        "python",
        "typescript",
        "--select",
        "*/ordinary/*",
        "--html",
        "report.html",
        **installed,
    )
    assert [port["verdict"] for port in ran.report["ports"]] == ["conforms"] * 2
    for arguments in (
        ("run", "--call", "logitcheck:softmax", "--logits", "rows.npy", "--junit", "junit.xml"),
        ("fuzz", "python", "--cases", 50),
        ("vectors", "add", "mine.json", 1, 2),
        ("explain", 1, 2, "--html", "lab.html"),
    ):
        assert logitcheck(*arguments, **installed).status == 0


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "logitcheck", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "diagnose" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "msgspec", "jinja2", "flint"))
