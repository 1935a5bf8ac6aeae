from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

ROME = ZoneInfo("Europe/Rome")


def rows(*times):
    return "time,arm,n,events\n" + "".join(f'"{time}",A,10,1\n' for time in times)


def spans(desk, *times, **keys):
    series = desk.series(rows(*times), rows="cumulative", timezone="Europe/Rome", **keys)
    local = [
        f"{datetime.fromtimestamp(moment, ROME):%Y-%m-%d %H:%M}" for moment in (*series.times, *series.ends)
    ]
    return [text.removesuffix(" 00:00") for text in local]


@pytest.mark.parametrize(
    "written",
    [
        "2027-03-28",
        "2027/3/28",
        "28.03.2027",
        "3/28/27",
        "28-Mar-27",
        "Sunday, March 28th, 2027",
        "28 mar 2027",
    ],
)
def test_a_day_runs_from_local_midnight_to_the_next(desk, written):
    assert spans(desk, written) == ["2027-03-28", "2027-03-29"]


@pytest.mark.parametrize("written", ["2026-12", "12/2026", "Dec 2026"])
def test_a_month_ends_when_the_next_begins(desk, written):
    assert spans(desk, written) == ["2026-12-01", "2027-01-01"]


@pytest.mark.parametrize(
    "written",
    [
        "2027-01-14 15:30",
        "2027-01-14T14:30:00.000Z",
        "2027-01-14 09:30:00-05",
        "2027-01-14 14:30:00 UTC",
        "1/14/2027 3:30 PM",
        "Thu, 14 Jan 2027 14:30:00 GMT",
    ],
)
def test_a_moment_is_local_unless_it_has_an_offset(desk, written):
    assert spans(desk, written) == ["2027-01-14 15:30"] * 2


def test_a_date_that_reads_two_ways_is_refused_until_something_settles_it(desk):
    assert "`time_format`" in desk.failure(rows("03/04/2027"))
    assert "`time_format`" in desk.failure(rows("03/04/2027", "13/04/2027", "04/14/2027"), rows="periods")
    assert spans(desk, "03/04/2027", time_format="%m/%d/%Y")[0] == "2027-03-04"
    assert spans(desk, "03/04/2027", "13/04/2027")[0] == "2027-04-03"


def test_a_missing_year_comes_from_the_start_and_passes_new_year(desk):
    keys = {"time_format": "%d/%m"}
    assert spans(desk, "29/02", "19/12", start="2027-12-20", **keys)[:2] == ["2027-12-19", "2028-02-29"]
    assert "`start`" in desk.failure(rows("19/12"), **keys)


@pytest.mark.parametrize(
    ("written", "pattern"), [("46391", "excel"), ("1799017200", "%s"), ("20270104", "%Y%m%d")]
)
def test_a_number_is_a_date_only_if_time_format_says_so(desk, written, pattern):
    assert spans(desk, written, time_format=pattern)[0] == "2027-01-04"
    assert desk.series(rows(written)).numeric
    assert "`time_format`" in desk.failure(rows(written), start="2027-01-01")


@pytest.mark.parametrize(
    "written", ["", "2027-02-30", "2027-13", "Jan-27", "2027-01-04 25:00", "2027-01-04 9:00 EST"]
)
def test_a_time_that_cannot_be_read_fails_the_series(desk, written):
    assert 'row 3, column "time"' in desk.failure(rows("2027-01-01", written), rows="cumulative")


def test_numbers_and_dates_do_not_mix(desk):
    assert "other rows have dates" in desk.failure(rows("2027-01-01", 3), rows="periods")
    assert "`lag`" in desk.failure(rows(3), lag="1d")
