"""The HTML report in a browser, at a laptop's width and at a phone's."""

import pytest
from running import FEW, TRIGGER, logitcheck, small

from logitcheck.model.precision import Standard
from logitcheck.reports import html
from logitcheck.verdicts.results import Entry, Failure, PortResult

SCRIPT = "<script>alert(1)</script>"
HEIGHT = 660


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Ports 1 to 4 conform, crash with hostile text, answer wrongly and do not start."""
    file = tmp_path_factory.mktemp("pages") / "deep/page.html"
    ports = (*small(), *small("hostile"), *small("wrong"), "--cmd", "false")
    logitcheck("run", *ports, *FEW, "--html", file)
    return file


@pytest.fixture(params=[1280, 390])
def show(request, visit, tmp_path):
    """Opens a file, or the page for some results."""

    def open_page(*results, file=None):
        if not file:
            file = tmp_path / "page.html"
            file.write_text(html.report(results), encoding="utf-8")
        page = visit(file)
        page.set_viewport_size({"width": request.param, "height": HEIGHT})
        assert page.evaluate("document.documentElement.scrollWidth") <= request.param
        return page

    return open_page


def failure(number, *clauses, **fields):
    fields = {"inputs": f"logits [{number}, 0]", "off": 0.25, "cause": "clips"} | fields
    name = f"softmax/logits/row-{number}/float32"
    return Failure(name, "softmax", clauses or ("SM-1",), "", 2, "got 1", "value", **fields)


def result(*failures, name="mine"):
    made = PortResult(name, Standard(), "logitcheck run --select '{}'".format)
    made.failures += failures
    made.entries.append(Entry(["softmax/a/b/float32"], "softmax", ("SM-1",)))
    made.entries.append(Entry(["softmax/a/c/float32"], "softmax", (), "masks not declared"))
    made.explanations["clips"] = "the logits are clipped at 40. Subtract the largest instead."
    return made


def is_on_screen(locator):
    box, width = locator.bounding_box(), locator.page.viewport_size["width"]
    return 0 <= box["x"] <= width - box["width"] and -1 <= box["y"] <= HEIGHT - box["height"]


def test_the_first_screen_has_the_verdict_the_fault_its_extent_and_its_fix(show):
    page = show(result(*map(failure, range(30))))
    for text in (
        "mine: fails at stable",
        "30 cases fail; never off by more than 0.25",
        "Likely cause: the logits are clipped at 40. Subtract the largest instead.",
        "logits [0, 0]",
        "not checked: masks (not declared)",
    ):
        assert is_on_screen(page.get_by_text(text).first), text


def test_every_verdict_is_on_the_first_screen_with_failures_first(show, hostile):
    page = show(file=hostile)
    verdicts = page.locator("#verdicts span")
    assert verdicts.all_inner_texts() == ["fails", "fails", "unchecked", "conforms"]
    assert all(map(is_on_screen, verdicts.all()))
    assert page.locator("section").first.get_attribute("id") == "port-2"
    assert "no hello" in page.locator("#port-4").inner_text()


def test_each_port_has_a_column(show, hostile):
    page = show(file=hostile)
    for table, row in (("#overview", "softmax"), ("#clauses", "ALG-1")):
        cells = page.locator(f"{table} tr", has_text=row).locator("td").all_inner_texts()
        assert [cell.split()[-1] for cell in cells] == ["pass", "FAIL", "FAIL", "-"]


def test_a_ports_text_stays_text(show, hostile):
    page = show(file=hostile)
    for place in ("#verdicts", "#port-2 h2", "#port-2 .failure", "#clauses thead"):
        assert SCRIPT in page.locator(place).inner_text()
    assert page.locator("script").count() == 0


def test_a_failing_clause_leads_to_its_cases(show):
    """The last case is past its fault's list, and LAW-3 is not the clause that it is named by."""
    many = [*map(failure, range(html.LISTED)), failure(9999, "SM-1", "LAW-3")]
    page = show(result(name="other"), result(*many))
    page.locator("#clauses tr", has_text="LAW-3").get_by_text("1 of 1 FAIL").click()
    (case,) = page.locator(":target .failure").all()
    assert case.is_visible()
    assert is_on_screen(case)
    assert "row-9999" in case.inner_text()
    assert "(also LAW-3)" in case.inner_text()


def test_a_large_fault_unfolds_a_little_at_a_time_and_every_case_has_its_logits(show):
    many = [failure(n) if n < 110 else failure(n, inputs="") for n in range(10_000)]
    page = show(result(*many))
    shown = page.locator(".fault .failure:visible")
    assert shown.count() == 1
    page.get_by_text("9,999 more, the worst first").click()
    assert shown.count() == 26
    page.get_by_text("101 to 109").click()
    assert shown.count() == 35
    assert all("logits [" in text for text in page.locator(".failure").all_text_contents())
    assert page.get_by_text("--json lists the other 9,890.").is_visible()


def test_known_failures_are_not_shown_as_conformance(show):
    page = show(result(failure(1, known=True)), result())
    known, sound = (page.locator(f"#port-{number} h2 span") for number in (1, 2))
    assert (known.inner_text(), sound.inner_text()) == ("known failures only", "conforms")
    assert len({each.evaluate("e => getComputedStyle(e).color") for each in (known, sound)}) == 2
    page.get_by_text("Known failures: 1").click()
    assert "row-1" in page.locator(".known").inner_text()


@pytest.mark.parametrize("clicks", [1, 3])
def test_selecting_a_replay_takes_the_command_alone(show, hostile, clicks):
    page = show(file=hostile)
    page.locator("#port-3 .failure code").click(click_count=clicks)
    selected = page.evaluate("getSelection().toString()").strip()
    assert selected.startswith("logitcheck run --cmd ")
    assert selected.endswith(f"--select '{TRIGGER}'")


def test_the_plot_can_be_read(show, hostile):
    page = show(file=hostile)
    sound, wrong = (page.locator(f"#port-{number}-accuracy") for number in (1, 3))
    bound = wrong.locator("line[stroke='var(--bad)']").bounding_box()["y"]
    assert wrong.locator("ellipse.bad").bounding_box()["y"] < bound
    assert all(dot.bounding_box()["y"] > bound for dot in wrong.locator("ellipse.good").all())
    assert sound.locator("ellipse.bad").count() == 0 < sound.locator("ellipse").count()

    assert "within the bound" in sound.locator(".key .good").inner_text()
    assert sound.locator("svg").get_by_text("0.1", exact=True).bounding_box()["height"] >= 12
    share = sound.locator(".accuracy td").nth(2).inner_text()
    assert f"uses {share} of its bound: softmax/" in sound.locator(".closest").inner_text()
    assert f"times its bound: {TRIGGER}" in wrong.locator(".closest").inner_text()
    assert "overflow/1000-and-1001" in wrong.locator(".accuracy tbody").inner_text()
    assert wrong.locator(".scroll").evaluate("e => e.scrollWidth - e.clientWidth") == 0
