"""A million real changes give the answers that DuckDB and pandas computed from the same rows."""

import pyarrow.compute as pc
import pytest

import brainlake as bl
import flights
from support import refused, rows, tally, utc

BY_STATUS = "SELECT status, count(*) FROM entities GROUP BY status"
MIDYEAR = {
    "scheduled": 1067,
    "departed": 132,
    "arrived": 160_379,
    "cancelled": 4869,
    "diverted": 596,
}
FINAL = {"arrived": 327_346, "cancelled": 8255, "diverted": 1175}


def load(brain, changes):
    return brain.load(changes, id="id", type="flight", time="time")


@pytest.fixture(scope="module")
def changes():
    return flights.changes()


@pytest.fixture(scope="module")
def year(changes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights") / "brain"
    with bl.open(folder) as brain:
        load(brain, changes)
    with bl.open(folder, read_only=True) as brain:
        yield brain


def test_every_flight_version_and_generation_is_there(year):
    assert year.counts.by_type() == {"flight": 336_776}
    assert rows(year.sql("SELECT count(*) FROM entity_versions")) == [(1_002_073,)]
    assert year.generation() == 352_824


def test_an_instant_finds_its_generation(year):
    assert year.as_of("2013-07-01T00:00").generation == 174_293


@pytest.mark.parametrize(
    ("point", "expected"), [("2013-07-01T00:00", MIDYEAR), (352_824, FINAL)], ids=["july", "now"]
)
def test_every_door_counts_the_same_statuses(year, point, expected):
    view = year.as_of(point)
    assert dict(rows(view.aggregate(group_by=["status"]))) == expected
    assert dict(rows(view.sql(BY_STATUS))) == expected
    assert {status: view.count(where={"status": status}) for status in expected} == expected
    assert len(view.find(where={"status": "diverted"})) == expected["diverted"]


def test_the_most_delayed_flight_has_three_versions(year):
    (worst,) = year.find(order_by="dep_delay", order="desc", limit=1)
    assert worst.id == "2013-01-09_HA51_JFK"
    assert [
        (
            version.generation,
            *map(version.entity.metadata.get, ("status", "dep_delay", "arr_delay")),
        )
        for version in year.history(worst.id)
    ] == [
        (7111, "scheduled", None, None),
        (8888, "departed", 1301, None),
        (9445, "arrived", 1301, 1272),
    ]


def test_the_blizzard_adds_and_modifies_flights(year):
    changed = year.diff("2013-02-08T05:00", "2013-02-10T05:00").entities
    assert (len(changed.added), len(changed.modified), len(changed.removed)) == (1513, 974, 0)


def test_the_busiest_hour_has_190_flights_in_the_air(year):
    options = {"start": "2013-01-01", "end": "2014-01-01", "where": {"status": "departed"}}
    hours = rows(year.timeline(every="1h", **options))
    time, generation, count = max(hours, key=lambda hour: hour[2])
    assert (len(hours), time, count) == (8761, utc(2013, 4, 4), 190)
    assert year.as_of(generation).count(where=options["where"]) == 190


def test_february_overlaps_january(brain, changes):
    def month(prefix):
        return changes.filter(pc.starts_with(changes["id"], prefix))

    january = month("2013-01")
    load(brain, january)
    with refused(brain, bl.ValidationRefusedError, "926") as caught:
        load(brain, month("2013-02"))
    assert caught.value.late == 926
    assert tally(load(brain, january)) == (0, 0, 0, len(january))


def test_every_weather_reading_is_a_version(brain):
    report = brain.load(flights.weather(), id="origin", type="weather", time="time_hour")
    assert (tally(report), report.generation) == ((3, 26_112, 0, 0), 8714)
    assert sum(len(brain.history(airport)) for airport in ("EWR", "JFK", "LGA")) == 26_115
    assert len(brain.spans("visib")) == 3446


def test_each_departure_gets_the_weather_of_its_moment(changes):
    departures = changes.filter(pc.field("status") == "departed")
    with bl.open("memory://") as brain:
        brain.load(flights.weather(), id="origin", type="weather", time="time_hour")
        joined = brain.lookup(departures, id="origin", time="time", fields=["visib"]).to_arrow()
    assert (len(joined), len(joined.filter(pc.field("visib") < 1))) == (328_521, 3534)
