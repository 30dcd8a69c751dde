import sys

import numpy as np
import pytest
from running import logitcheck


def explain(*arguments):
    ran = logitcheck("explain", *arguments)
    assert ran.status == 0, ran.err
    return [" ".join(line.replace("█", "").split()) for line in ran.out.splitlines()]


def test_the_worked_example():
    lines = explain(2.4, 1.1, 0.2)
    assert lines[2:6] == [
        "0 2.4 0 1.0000 0.7229",
        "1 1.1 -1.3 0.2725 0.1970",
        "2 0.2 -2.2 0.1108 0.0801",
        "total 1.3833 1.0000",
    ]
    figures = {
        "logsumexp 2.7245",
        "entropy (nats) 0.7568",
        "perplexity 2.1315",
        "first over second 3.67",
    }
    assert figures < set(lines)
    assert "loss for candidate 2 2.3170" in explain("[2.0,", "1.0,", "0.1]", "--target", 2)


def test_temperatures_stand_side_by_side():
    lines = explain(2.4, 1.1, 0.2, "--temperature", 0.5, "--temperature", 2)
    assert lines[0] == "T = 0.5 T = 2"
    assert lines[3] == "1 1.1 -2.6 0.0743 0.0684 -0.65 0.5220 0.2814"


def test_negative_logits_masks_and_the_naive_formula():
    assert "would overflow in float64" in explain(1000, 1001)[-1]
    assert "would overflow in float16" in explain(12, 1)[-1]
    lines = explain("-2e2", "-201", "-inf")
    assert lines[2:5] == [
        "0 -200 0 1.0000 0.7311",
        "1 -201 -1 0.3679 0.2689",
        "2 -inf -inf 0.0000 0.0000",
    ]
    assert "underflow to 0/0 in float32" in lines[-1]


def test_filters_show_what_they_remove():
    lines = explain(4, 3, 2, 1, 0, "-T", 2, "--top-p", 0.85, "--min-p", 0.2, "--order", "vllm")
    assert [line.partition("removed by ")[2] for line in lines[2:7]] == [
        "",
        "",
        "",
        "top_p",
        "min_p",
    ]


def test_a_long_file_shows_the_top_and_the_rest(here):
    np.savetxt("long.csv", np.where(np.arange(150_000) == 70_000, np.log(149_999), 0))
    lines = explain("long.csv")
    assert lines[2].startswith("70000 ")
    assert lines[2].endswith(" 0.5000")
    assert lines[12] == "the other 149,990 0.9999 0.5000"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give logits"),
        ((1, "x"), "'x' is not a number"),
        (("2,4", "1,1"), "ambiguous"),
        (("2,4; 1,1; 0,2",), "ambiguous"),
        (("1,000, 1,001",), "ambiguous"),
        (("2,4", "-inf"), "ambiguous"),
        (("1,200.5", "3.5"), "ambiguous"),
        ((1, 2, "-T", "1,5"), "not a valid float"),
        ((1, "--temprature", 2), "not an option"),
        ((1, "nan"), "non_finite_logit"),
        ((1, 2, "-T", 0), "invalid_temperature"),
        ((1, 2, "--target", 2), "invalid_target"),
        ((*range(30), "--target", 99), "invalid_target"),
        ((1, 2, "--top-p", 2), "invalid_filter"),
        (("two.json",), "choose one from 0 to 1 with --row"),
    ],
)
def test_bad_input(here, arguments, message):
    here("two.json", "[[1, 2], [3, 4]]")
    ran = logitcheck("explain", *arguments)
    assert ran.status == 2
    assert message in ran.err


def column(page, heading):
    """Less the row of totals."""
    at = page.locator("thead th").all_inner_texts().index(heading) + 1
    return page.locator(f"#rows td:nth-child({at})").all_inner_texts()[:-1]


def probabilities(page):
    return column(page, "probability")


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labs")
    explain(2.4, 1.1, 0.2, "--target", 1, "-T", 1, "-T", 0.5, "--html", folder / "plain.html")
    row = -12.34567, -11.23456, -31.98765, -13.5, "-inf"
    explain(*row, "--top-p", 0.9, "--html", folder / "filtered.html")
    return folder


@pytest.fixture(params=[1280, 390])
def lab(request, labs, visit):
    """Opens one at a laptop's width, and again at a phone's."""

    def open_lab(name="plain"):
        page = visit(labs / f"{name}.html")
        page.set_viewport_size({"width": request.param, "height": 720})
        return page

    return open_lab


def test_the_lab_from_the_keyboard(lab):
    page = lab()
    assert probabilities(page) == ["0.7229", "0.1970", "0.0801"]
    assert "loss for candidate 1: 1.6245" in page.locator("#summary").inner_text()
    width = page.locator(".bar").first.bounding_box()["width"]

    for key in ("Tab", "Tab", *["ArrowRight"] * 6):
        page.keyboard.press(key)
    assert page.locator("#temperature").input_value() == "2"
    assert probabilities(page) == ["0.5391", "0.2814", "0.1795"]
    assert page.locator(".bar").first.bounding_box()["width"] < width

    page.fill("#temperature", "1")
    page.fill("#logits", "1000, 1001 -inf")
    assert probabilities(page) == ["0.2689", "0.7311", "0.0000"]
    page.fill("#logits", "1 <b>x</b>")
    assert (page.locator("#error").inner_text(), probabilities(page)) == (
        "<b>x</b> is not a number",
        [],
    )
    for logits, temperature in (("1,000, 1,001", "1"), ("2,4; 1,1", "1"), ("1,2,3", "0,5")):
        page.fill("#logits", logits)
        page.fill("#temperature", temperature)
        assert ("ambiguous" in page.locator("#error").inner_text(), probabilities(page)) == (
            True,
            [],
        )
    page.fill("#logits", "1")
    page.fill("#temperature", "0")
    assert "above 0" in page.locator("#error").inner_text()


def test_the_slider_stops_at_round_temperatures(lab):
    page, stops = lab(), []
    for _ in range(5):
        page.press("#slider", "ArrowLeft")
        stops.append(page.input_value("#temperature"))
    assert stops == ["0.9", "0.8", "0.7", "0.6", "0.5"]
    assert probabilities(page) == ["0.9203", "0.0684", "0.0113"]


def test_each_temperature_given_has_a_button(lab):
    page = lab()
    assert page.locator("button").all_inner_texts() == ["T = 1", "T = 0.5"]
    page.get_by_role("button", name="T = 0.5").click()
    assert (page.input_value("#temperature"), probabilities(page)[0]) == ("0.5", "0.9203")
    page.press("#slider", "ArrowRight")
    assert page.input_value("#temperature") == "0.6"


@pytest.mark.parametrize("name", ["plain", "filtered"])
def test_the_figures_and_the_bars_fit_the_screen(lab, name):
    page = lab(name)
    page.fill("#logits", "-11.23456 -12.34567 -12.3456700001 -300")
    assert page.locator(".scroll").evaluate("e => e.scrollWidth - e.clientWidth") == 0
    bar = page.locator(".bar").first.bounding_box()
    assert 100 < bar["width"] < page.viewport_size["width"] - bar["x"]
    row = page.locator("#rows tr").first.bounding_box()
    assert row["y"] < bar["y"] < bar["y"] + bar["height"] <= row["y"] + row["height"]


def test_after_back_the_results_are_those_of_the_inputs(lab):
    page = lab()
    page.fill("#logits", "0 2")
    page.fill("#temperature", "2")
    lab("filtered").go_back()
    page.wait_for_function("() => document.getElementById('rows').rows.length === 3", timeout=5000)
    assert (page.input_value("#logits"), page.input_value("#temperature")) == ("0 2", "2")
    assert probabilities(page) == ["0.2689", "0.7311"]


def test_close_logits_and_small_probabilities_keep_their_digits(lab):
    page = lab()
    for logits in (["1000.01", "1000.02"], ["123456.001", "123456.002"]):
        page.fill("#logits", " ".join(logits))
        assert column(page, "logit") == logits
    page.fill("#logits", "0 -20")
    assert probabilities(page) == column(page, "weight") == ["1.0000", "2.06e-9"]


def test_a_filter_has_its_own_column_so_probability_is_still_weight_over_total(lab):
    page = lab("filtered")
    weights = np.array(column(page, "weight"), dtype=float)
    assert np.allclose(np.array(probabilities(page), float), weights / weights.sum(), atol=2e-4)
    assert column(page, "after filters") == ["0.2477", "0.7523", "removed", "removed", "0.0000"]
    assert "After filters (top_p 0.9)" in page.locator("p").first.inner_text()


def test_the_lab_with_filters_and_a_long_row(here, visit):
    np.save("long.npy", -np.arange(150_000.0))
    explain("long.npy", "--top-k", 2, "--html", "lab.html")
    shown = column(visit("lab.html"), "after filters")
    assert (shown[:3], len(shown)) == (["0.7311", "0.2689", "removed"], 21)


def test_it_needs_nothing_that_windows_lacks(here):
    here("a.json", '{"logits": [1, 2]}')
    bare = "import signal, sys; del signal.SIGHUP; sys.modules['fcntl'] = None; import logitcheck.cli as c; c.main()"
    for words in (("explain", 1, 2), ("diagnose", "a.json", "a.json", "--json", "out.json")):
        assert logitcheck("-c", bare, *words, command=sys.executable).status == 0
