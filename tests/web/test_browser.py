import csv
from statistics import NormalDist

import pytest
from playwright.sync_api import expect

from tests.web.world import MARKUP, command

expect.set_options(timeout=30_000)  # the machine may be busy

NO_SIDEWAYS_SCROLL = "document.documentElement.scrollWidth <= innerWidth"


def drawn(page):
    page.wait_for_selector("[data-drawn]")
    return page.locator("[data-chart]:has(.scatterlayer .trace)").evaluate_all(
        "all => all.map(one => one.dataset.chart)"
    )


def key(page, chart):
    return page.locator(f"[data-chart={chart}] .key li").all_text_contents()


def test_the_overview_is_searched_and_followed_by_keyboard(page, address):
    page.goto(address)
    assert page.locator("[data-group=attention] h3 a").all_text_contents() == [
        "edited",
        "broken",
        "held",
        "fading",
    ]
    page.get_by_role("searchbox").fill("CANCELLATIONS")
    page.keyboard.press("Enter")
    expect(page.locator(".lines h3 a")).to_have_text(["churn"])
    page.get_by_role("link", name="churn").press("Enter")
    assert drawn(page) == ["probability", "effect", "posterior", "arms", "loss", "guardrail-0", "guardrail-1"]
    assert key(page, "posterior") == ["B", "P(risk ratio < 0.95)", "Threshold 0.95"]
    assert page.evaluate("document.querySelector('[data-chart=effect] .plot').layout.yaxis.type") == "log"


def test_a_monitor_fits_a_phone_and_follows_the_dark_setting(page, address):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{address}/experiments/fading")
    assert drawn(page) == ["control", "probability", "effect", "posterior", "loss"]
    assert {"Outside the limits", "Change detected", "Level since the last change"} <= {*key(page, "control")}
    assert page.evaluate(NO_SIDEWAYS_SCROLL)
    line = page.locator("[data-chart=probability] .js-line").first
    expect(line).to_have_css("stroke", "rgb(11, 107, 176)")
    page.emulate_media(color_scheme="dark")
    expect(line).to_have_css("stroke", "rgb(108, 184, 240)")
    for path in ("/", "/calculator"):
        page.goto(address + path)
        assert page.evaluate(NO_SIDEWAYS_SCROLL)


def test_one_of_twenty_arms_is_brought_forward(page, address):
    page.goto(f"{address}/experiments/twenty")
    drawn(page)
    page.get_by_role("radio", name="T", exact=True).check()
    page.wait_for_selector("[data-drawn='18']")
    assert key(page, "loss") == ["Loss of adopting T", "Loss of not adopting T"]
    assert key(page, "arms") == ["A (control)", "Other arms", "T"]


def test_names_from_the_data_stay_text_in_links_and_charts(page, address):
    page.goto(f"{address}/?q=onerror")
    link = page.locator(".lines h3 a")
    name = link.text_content()
    link.click()
    drawn(page)
    assert page.locator("h1").text_content().startswith(name)
    assert MARKUP in key(page, "probability")
    page.locator("[data-chart=probability] .nsewdrag").hover(force=True)
    expect(page.locator("[data-chart=probability] .hoverlayer")).to_contain_text(MARKUP)
    assert page.locator("main img, .plot a").count() == 0


def test_sliders_move_the_answer_and_the_link_keeps_it(page, address):
    page.goto(f"{address}/calculator")
    expect(page.locator("#percent")).to_have_text("81.1%")
    expect(page.locator("#band")).to_have_text("Probably worthwhile")
    curve = page.locator(".js-line").first.get_attribute("d")
    page.get_by_label("Standard error, slider").press("PageDown")
    se = float(page.locator("#se").input_value())
    assert 1 < se < 2
    expect(page.locator("#percent")).to_have_text(f"{100 * NormalDist(5, se).cdf(7.2):.1f}%")
    expect(page.locator(".js-line").first).not_to_have_attribute("d", curve)
    page.get_by_text("Lower is better").click()
    expect(page.locator("#inequality")).to_have_text("P(difference < 5)")
    page.wait_for_url("**better=lower*")
    page.reload()
    expect(page.locator("#inequality")).to_have_text("P(difference < 5)")
    assert float(page.locator("#se").input_value()) == se


def test_a_ratio_takes_its_interval_along_and_a_prior_is_compared_with_a_flat_one(page, address):
    page.goto(f"{address}/calculator?measure=odds_ratio&estimate=1.28&lower=1.05&upper=1.56&threshold=1.1")
    expect(page.locator("#percent")).to_have_text("93.3%")
    page.get_by_label("Use an informative prior").check()
    expect(page.locator("#rows div").last).to_have_text("Probability with a flat prior93.3%")
    expect(page.locator(".key")).to_contain_text("With a flat prior")
    page.get_by_label("Odds ratio, slider").press("End")
    estimate, lower, upper = (
        float(page.locator(f"#{name}").input_value()) for name in ("estimate", "lower", "upper")
    )
    assert estimate > 2
    assert (lower / estimate, upper / estimate) == pytest.approx((1.05 / 1.28, 1.56 / 1.28), rel=0.01)
    page.locator("#lower").fill("1,05")
    expect(page.get_by_role("alert")).to_contain_text("a point for decimals")
    expect(page.locator("#percent")).to_be_hidden()


def test_counts_change_their_threshold_with_their_measure(page, address):
    page.goto(f"{address}/calculator")
    page.get_by_role("link", name="Counts").click()
    page.locator("#threshold").fill("0")
    expect(page.locator("#percent")).to_have_text("98.6%")
    page.get_by_role("radiogroup", name="Measure").get_by_text("Risk ratio").click()
    expect(page.locator("#inequality")).to_have_text("P(risk ratio > 1.05)")


def test_a_replays_report_opens_from_disk(page, own_folder):
    store = ("--store", "sqlite:///replay.db")
    assert command(own_folder, "replay", "fading", *store).returncode == 0
    assert command(own_folder, "report", "fading", "-o", "page.html", *store).returncode == 0
    page.goto((own_folder / "page.html").as_uri())
    assert drawn(page) == ["control", "probability", "effect", "posterior", "loss"]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [int(row["review"]) for row in rows] == list(range(1, 46))


def test_a_templates_report_holds_every_member_whatever_its_name(page, folder, tmp_path):
    assert command(folder, "report", "member", "-o", str(tmp_path / "all.html")).returncode == 0
    page.goto((tmp_path / "all.html").as_uri())
    expect(page.locator(".member")).to_have_count(5)
    page.locator(".member > summary").first.click()
    assert "posterior" in drawn(page)
    assert MARKUP in key(page, "probability")
    assert page.locator("img").count() == 0
