from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from scrubjay.domain import timing
from scrubjay.domain.errors import Malformed
from scrubjay.domain.schedules import BadField, Job, Schedule, Target, checked, next_slot
from scrubjay.gateway.silence import worth_sending

NOW = datetime(2027, 1, 4, tzinfo=UTC)
NEW_YORK = "America/New_York"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def slots(expression, tz, after, count):
    return [after := timing.next_cron(expression, tz, after) for _ in range(count)]


def test_a_cron_time_follows_its_zone_through_the_year():
    assert timing.next_cron("0 7 * * *", NEW_YORK, utc("2027-01-10")) == utc("2027-01-10T12:00")
    assert timing.next_cron("0 7 * * *", NEW_YORK, utc("2027-07-10")) == utc("2027-07-10T11:00")


@pytest.mark.parametrize("seconds", ["", "0 "])
def test_a_skipped_time_runs_just_after_the_gap_and_a_repeated_one_runs_once(seconds):
    spring = slots(f"{seconds}30 2 * * *", NEW_YORK, utc("2027-03-14"), 2)
    assert spring == [utc("2027-03-14T07:00"), utc("2027-03-15T06:30")]
    autumn = slots(f"{seconds}30 1 * * *", NEW_YORK, utc("2027-11-07"), 2)
    assert autumn == [utc("2027-11-07T05:30"), utc("2027-11-08T06:30")]
    during_the_repeat = timing.next_cron(f"{seconds}30 1 * * *", NEW_YORK, utc("2027-11-07T06:15"))
    assert during_the_repeat == utc("2027-11-08T06:30")


@pytest.mark.parametrize("day", ["2027-03-14", "2027-11-07"])
def test_a_frequent_job_keeps_its_pace_when_the_clocks_change(day):
    found = slots("*/30 * * * *", NEW_YORK, utc(day), 24)
    assert {later - earlier for earlier, later in pairwise(found)} == {timedelta(minutes=30)}


def test_day_of_month_or_day_of_week():
    assert [slot.day for slot in slots("0 0 13 * FRI", "UTC", NOW, 3)] == [8, 13, 15]


CHANGES = [
    (NEW_YORK, "2027-03-14"),
    (NEW_YORK, "2027-11-07"),
    ("Europe/Oslo", "2027-03-28"),
    ("Europe/Oslo", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-04"),
    ("Australia/Lord_Howe", "2027-10-03"),
    ("America/Havana", "2027-03-14"),
    ("America/Havana", "2027-11-07"),
]


@given(st.sampled_from(CHANGES), st.integers(0, 4), st.integers(0, 59), st.integers(0, 5 * 86_400))
def test_a_daily_job_fires_once_each_day_from_wherever_it_is_asked(change, hour, minute, offset):
    tz, start, expression = change[0], utc(change[1]) - timedelta(days=3), f"{minute} {hour} * * *"
    found = slots(expression, tz, start, 7)
    days = [slot.astimezone(ZoneInfo(tz)).date() for slot in found]
    assert {later - earlier for earlier, later in pairwise(days)} == {timedelta(days=1)}
    asked = start + timedelta(seconds=offset)
    assert timing.next_cron(expression, tz, asked) == next(slot for slot in found if slot > asked)


@given(st.lists(st.text("*/,-#LW0123579", min_size=1, max_size=4) | st.just("*"), min_size=4, max_size=7))
def test_any_expression_gives_a_later_slot_or_a_clear_refusal(fields):
    try:
        assert timing.next_cron(" ".join(fields), "Europe/Oslo", NOW) > NOW
    except Malformed as error:
        assert "cron expression" in str(error)


@given(
    st.sampled_from([{"every": "7m"}, {"cron": "0 * * * *"}, {"cron": "*/5 * * * *"}]),
    st.lists(st.integers(-9000, 9000)),
)
def test_no_slot_fires_twice_however_the_clock_jumps(when, jumps):
    schedule = Schedule(id="schedule-1", created_at=NOW, agent_id="a", job=Job(message="m", **when))
    clock, due, fired = NOW, next_slot(schedule, NOW), []
    for jump in jumps:
        clock += timedelta(seconds=jump)
        if due <= clock:
            fired.append(due)
            schedule = replace(schedule, last_slot=due)
        if due <= clock or jump % 3 == 0:  # a pause and a resume plan the slot anew
            due = next_slot(schedule, clock)
            assert due > clock
    assert fired == sorted(set(fired))


def test_only_hourly_jobs_on_the_hour_are_staggered():
    def delays(**job):
        made = (Schedule(id=f"schedule-{n}", agent_id="a", job=Job(message="m", **job)) for n in range(30))
        return {next_slot(schedule, utc("2027-01-04T00:30")) - utc("2027-01-04T01:00") for schedule in made}

    spread = delays(cron="0 * * * *")
    assert len(spread) > 20 and all(timedelta() <= delay < timedelta(minutes=5) for delay in spread)
    assert delays(cron="0 * * * *", stagger="0s") == delays(cron="0 1-23/2 * * *") == {timedelta()}


@pytest.mark.parametrize(
    ("given", "tz"),
    [
        ("2027-01-04T09:00:00Z", None),
        ("2027-01-04t09:00z", "Asia/Tokyo"),
        ("2027-01-04 09:00", None),
        ("2027-01-04T10:00", "europe/oslo"),
        (datetime(2027, 1, 4, 9), None),
        (date(2027, 1, 4), "Etc/GMT+9"),
    ],
)
def test_ways_to_write_a_time(given, tz):
    assert timing.moment(given, tz) == utc("2027-01-04T09:00")


@pytest.mark.parametrize(
    ("job", "key"),
    [
        ({}, "cron"),
        ({"every": "1h", "cron": "* * * * *"}, "cron"),
        ({"cron": "61 * * * *"}, "cron"),
        ({"cron": "0 0 30 2 *"}, "cron"),
        ({"cron": "* * * * *", "tz": "Mars/Olympus"}, "tz"),
        ({"cron": "* * * * *", "tz": "Europe"}, "tz"),
        ({"cron": "* * * * *", "tz": "../etc"}, "tz"),
        ({"every": "30"}, "every"),
        ({"every": "0s"}, "every"),
        ({"every": "999999999w"}, "every"),
        ({"at": "tomorrow"}, "at"),
        ({"at": "9999-12-31T23:59-12:00"}, "at"),
        ({"at": 20270104}, "at"),
        ({"every": "1h", "stagger": "1m"}, "stagger"),
        ({"every": "1h", "wake_mode": "next-heartbeat"}, "wake_mode"),
        ({"every": "1h", "delivery": Target("webhook", "ftp://127.0.0.1/")}, "delivery"),
    ],
)
def test_a_bad_job_is_refused_by_its_key(job, key):
    with pytest.raises(BadField) as caught:
        checked(Job(message="m", **job), NOW)
    assert caught.value.key == key


@pytest.mark.parametrize(
    ("start", "end", "inside"),
    [
        ("08:00", "22:00", [8, 21]),
        ("22:00", "08:00", [0, 7, 22, 23]),
        ("22:00", "24:00", [22, 23]),
        ("8:00", "08:00", []),
    ],
)
def test_active_hours(start, end, inside):
    oslo = {hour: datetime(2027, 1, 4, hour, tzinfo=ZoneInfo("Europe/Oslo")) for hour in (0, 7, 8, 21, 22, 23)}
    assert [h for h, t in oslo.items() if timing.within_hours(start, end, "Europe/Oslo", t.astimezone(UTC))] == inside


@pytest.mark.parametrize(
    ("reply", "sent"),
    [
        ("HEARTBEAT_OK", ""),
        ("**HEARTBEAT_OK**\n", ""),
        ("All is well. HEARTBEAT_OK.", ""),
        ("NO_REPLY", ""),
        ("x" * 301 + " HEARTBEAT_OK", "x" * 301),
        ("It said HEARTBEAT_OK and died.", "It said HEARTBEAT_OK and died."),
        ("HEARTBEAT_OKAY", "HEARTBEAT_OKAY"),
    ],
)
def test_quiet_replies(reply, sent):
    assert worth_sending(reply) == sent
