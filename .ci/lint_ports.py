"""Hold each port to its own language's formatter and vet. Missing tools come from conda-forge."""

import subprocess
import sys

from logitcheck.harness.manifest import Toolchain, read_manifest
from logitcheck.harness.toolchains import provide
from logitcheck.host.folders import PORTS

# A formatter's output changes between major versions, so each is held to one.
PRETTIER = Toolchain("Prettier", ["prettier", "--version"], "3", ["prettier=3"])
CLANG_FORMAT = Toolchain("clang-format", ["clang-format", "--version"], "19", ["clang-format=19"])
WARNINGS = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
CPP_FILES = sorted(file.name for file in (PORTS / "cpp").glob("*.?pp"))

CHECKS = {
    "typescript": ([PRETTIER], [["tsc", "--noEmit"], ["prettier", "--list-different", "."]]),
    "go": ([], [["gofmt", "-l", "."], ["go", "vet", "./..."]]),
    "cpp": (
        [CLANG_FORMAT],
        [
            ["clang-format", "--dry-run", *CPP_FILES],
            ["c++", *WARNINGS, "adapter.cpp", "example.cpp"],
        ],
    ),
}

failed = False
for port, (extra, commands) in CHECKS.items():
    folder = PORTS / port
    tools = provide(read_manifest(folder).toolchain + extra, folder, download=True)
    for command in commands:
        done = subprocess.run(
            tools.command(command),
            cwd=folder,
            env=tools.environment(),
            capture_output=True,
            text=True,
        )
        # gofmt and clang-format exit 0 whatever they find, so any output is a complaint.
        complaint = done.stdout + done.stderr or f"exit status {done.returncode}" * bool(
            done.returncode
        )
        print(f"{port}: {command[0]}: {complaint or 'clean'}")
        failed |= bool(complaint)
sys.exit(failed)
