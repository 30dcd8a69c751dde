from pathlib import Path

import pytest
from running import FEW, TRIGGER, reported, small


def run(habit, *more):
    return reported("run", *small(habit), *FEW, "--known-failures", "known.txt", *more)


def test_a_written_file_excuses_the_failure_until_it_is_fixed(here):
    assert reported("run", *small("wrong"), *FEW, "--write-known-failures", "known.txt").status == 1
    ran = run("wrong")
    assert (ran.status, ran.port["failed"], ran.port["known_failures"]) == (0, 0, [TRIGGER])
    ran = run("sound")
    assert ran.status == 1
    assert f"known.txt:4: listed as a known failure, but passes: {TRIGGER}" in ran.out


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"\ufeff# why\r\n\r\n  {TRIGGER}  # because\r\n", 0),
        ("*/1000-and-1001/*", 0),
        (f"[small]\n{TRIGGER}\n[another]\nnothing", 0),
        (f"{TRIGGER}\nentropy/ties/*", 0),  # these cases exist, but are not selected
        (f"[another]\n{TRIGGER}", 1),
        (f"{TRIGGER}\nsoftmax/tpyo/*", 1),
        ("softmax/overflow/*", 1),  # most of them pass
        ("", 1),
    ],
)
def test_entries(here, text, status):
    here("known.txt", text)
    assert run("wrong").status == status


def test_a_port_that_was_not_checked_does_not_empty_the_file(here):
    here("known.txt", TRIGGER)
    assert reported("run", "--cmd", "false", "--write-known-failures", "known.txt").status == 2
    assert Path("known.txt").read_text() == TRIGGER


def test_cases_that_were_never_run_cannot_be_excused(here):
    here("known.txt", "*")
    assert reported("run", *small("always-crashes"), "--known-failures", "known.txt").status == 1


def test_writing_with_a_selector_keeps_what_the_run_did_not_judge(here):
    others = "# mine\nentropy/ties/*  # why\n\n[another]\nsoftmax/overflow/*\n"
    here("known.txt", f"# top\n\n# fixed\nsoftmax/negative/minus-20/float64\n\n*/800-1-1/float64\n{others}")  # fmt: skip
    assert reported("run", *small("wrong"), *FEW, "--write-known-failures", "known.txt").status == 1
    text = Path("known.txt").read_text()
    assert others in text
    assert text.startswith("# top\n\n")
    assert "# fixed" not in text
    assert ("\nlog_softmax/overflow/800-1-1/float64" in text, "\nsoftmax/overflow/800" in text) == (True, False)  # fmt: skip
    assert text.endswith(f"[small]\n\n# ALG-1\n{TRIGGER}\n")
    assert run("wrong", "--write-known-failures", "known.txt").status == 0
    assert Path("known.txt").read_text() == text


def test_a_file_about_other_cases_is_left_as_it_was(here):
    here("known.txt", "softmax/logits/row-3/float32")
    ran = reported("run", *small(), *FEW, "--write-known-failures", "known.txt")
    assert (ran.status, "line 1 matches no case" in ran.out) == (2, True)
    assert Path("known.txt").read_text() == "softmax/logits/row-3/float32"
