import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from running import FEW, TESTS, TRIGGER, logitcheck, reported

from logitcheck.checks.gate import Gate

COPY = 'build = [["sh", "-c", "echo >> ../builds; sleep 0.5; cp port.py \\"$0\\"", "{build}"]]\n'
RUN = 'run = ["{python}", "{build}/port.py"]\n'


@pytest.fixture
def run(here, tmp_path):
    here("mine/port.py", (TESTS / "small_port.py").read_text())

    def with_manifest(text, *more):
        if text:
            here("mine/port.toml", text)
        return reported("run", "mine", *FEW, *more, env={"LOGITCHECK_CACHE": tmp_path / "a cache"})

    return with_manifest


def builds():
    return len(Path("builds").read_text())


def test_a_build_follows_content_not_time(run, here):
    assert run(COPY + RUN + 'sources = ["*.py"]').status == 0
    source = Path("mine/port.py")
    source.touch()
    assert (run("").status, builds()) == (0, 1)
    before = source.stat()
    source.write_text(source.read_text().replace("w / total", "w * total"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (run("").status, builds()) == (1, 2)
    assert sorted(os.listdir("mine")) == ["port.py", "port.toml"]


def test_without_sources_every_run_builds(run):
    assert (run(COPY + RUN).status, run("").status, builds()) == (0, 0, 2)


def test_two_runs_at_once_build_once(run, here):
    here("mine/port.toml", COPY + RUN + 'sources = ["*.py"]')
    with ThreadPoolExecutor() as pool:
        assert [ran.status for ran in pool.map(run, ["", "", ""])] == [0, 0, 0]
    assert builds() == 1


def test_a_failed_build_is_never_taken_for_a_finished_one(run):
    broken = 'build = [["sh", "-c", "cp port.py {build}; echo oops; exit 1"]]\nsources = ["*.py"]\n'
    for ran in (run(broken + RUN), run("")):
        assert ran.status == 2
        assert "the build failed" in ran.out
        assert "| oops" in ran.out


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (RUN + 'grde = "strict"', "unknown field `grde`"),
        (RUN + 'require = ["mask"]', "$.require[0]"),
        ("run = [", "port.toml"),
        (COPY + RUN + 'sources = ["*.rs"]', "*.rs matches no file"),
        (COPY + RUN + 'require = ["float32"]', "must declare float32"),
        (
            RUN + '[[toolchain]]\nname = "Zig"\ncheck = ["no-zig"]',
            "Zig is not on PATH. Install Zig.",
        ),
        (
            RUN
            + '[[toolchain]]\nname = "Old"\ncheck = ["echo", "v1.9.3"]\nminimum = "1.22"\nconda = ["old"]',
            "Old 1.9.3 is older than 1.22, and downloads are turned off. Install Old 1.22 or newer",
        ),
    ],
)
def test_what_stops_a_port_is_named(run, manifest, message):
    ran = run(manifest, "--no-download")
    assert ran.status == 2
    assert message in ran.out + ran.err


def test_a_download_that_fails_says_what_to_install(run):
    ran = run(RUN + '[[toolchain]]\nname = "Zig"\ncheck = ["no-zig"]\nconda = ["not a spec ]["]')
    assert ran.status == 2
    assert "installing not a spec" in ran.err
    assert "the download failed" in ran.out
    assert "Install Zig" in ran.out


def test_a_toolchain_on_path_is_used_and_grade_is_overridden(run):
    manifest = 'grade = "strict"\n[[toolchain]]\nname = "New"\ncheck = ["echo", "1.22.1"]\nminimum = "1.22"'
    assert run("\ufeff" + COPY + RUN + manifest, "--no-download").port["grade"] == "strict"
    assert run("", "--grade", "stable").port["grade"] == "stable"


@pytest.mark.parametrize("port", ["python", "typescript", "go", "cpp"])
def test_serve_is_the_port(port):
    request = '{"id":7,"op":"softmax","dtype":"float64","logits":[0,0],"temperature":1,"new":[1]}\n'
    ran = logitcheck("serve", port, stdin=request)
    hello, reply = map(json.loads, ran.out.splitlines())
    assert (ran.status, hello["name"], reply) == (0, port, {"id": 7, "result": [0.5, 0.5]})


@pytest.mark.parametrize(("value", "message"), [("0", "download failed"), ("1", "turned off")])
def test_the_variable_means_the_same_to_pytest_and_the_command(run, monkeypatch, value, message):
    monkeypatch.setenv("LOGITCHECK_NO_DOWNLOAD", value)
    assert message in run(RUN + '[[toolchain]]\nname = "Z"\ncheck = ["no-z"]\nconda = ["]["]').out
    gate = Gate(None, port="mine", select=TRIGGER)
    assert message in gate.check("softmax/overflow", None)[1]


@pytest.mark.parametrize("runs", ["built.py", "{build}/link.py"])
def test_a_build_in_place_is_never_stale(run, here, runs):
    build = 'build = [["cp", "port.py", "built.py"], ["sh", "-c", "ln -s \\"$PWD/built.py\\" \\"$0\\"", "{build}/link.py"]]\n'
    here("mine/port.toml", f'{build}sources = ["port.py"]\nrun = ["{{python}}", "{runs}"]')
    right = Path("mine/port.py").read_text()
    wrong = right.replace("w / total", "w * total")
    for source, status in ((wrong, 1), (right, 0), (wrong, 1)):
        here("mine/port.py", source)
        assert run("").status == status


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".condarc", "channel_alias: URL"),
        (".condarc", "custom_channels:\n  conda-forge: URL"),
        (".pixi/config.toml", '[mirrors]\n"https://conda.anaconda.org/conda-forge" = ["URL/conda-forge"]'),
    ],
)  # fmt: skip
def test_the_users_conda_mirror_is_asked(run, here, tmp_path, monkeypatch, file, text):
    asked = []

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        here(file, text.replace("URL", f"http://127.0.0.1:{server.server_port}/mirror"))
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        ran = run(RUN + '[[toolchain]]\nname = "Z"\ncheck = ["no-z"]\nconda = ["z"]')
        server.shutdown()
    assert ran.status == 2
    assert asked
    assert all(path.startswith("/mirror/conda-forge/") for path in asked)


def test_a_build_follows_the_variables_that_it_may_read(run, here, monkeypatch):
    here("mine/port.toml", COPY + RUN + 'sources = ["*.py"]')
    for flags, count in (("-O2", 1), ("-O2", 1), ("-ffast-math", 2)):
        monkeypatch.setenv("CFLAGS", flags)
        assert (run("").status, builds()) == (0, count)
