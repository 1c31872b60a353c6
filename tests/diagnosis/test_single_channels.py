"""Faults within one channel that HAT misses, and healthy channels that it would flag."""

import numpy as np
import pytest

from shmfast import Recording, diagnose, mark_faulty
from shmfast.diagnosis.sensors import quantities

from structures import structure, vibration

TIME = np.arange(12000) / 20


def found(x, rate=20, **options):
    return [(v.label, v.reason) for v in diagnose(Recording(x, rate, **options))]


def labels(x, rate=20, **options):
    return [label for label, _ in found(x, rate, **options)]


def test_faults_in_part_of_a_channel_are_named_and_only_that_part_is_marked():
    x, rng = structure(12000), np.random.default_rng(0)
    size = x.std(axis=0)
    x[3000:7800, 0] = x[3000, 0]
    x[rng.random(12000) < 0.01, 1] = -9999
    x[:, 2] = np.clip(x[:, 2], -2 * size[2], 2 * size[2])
    x[7000:, 3] = size[3] * rng.standard_normal(5000)
    x[7000:, 4] = 0.002 * rng.standard_normal(5000)
    recording = Recording(x, 20)
    verdicts = diagnose(recording)
    assert [v.label for v in verdicts] == ["missing"] * 2 + ["square"] + ["minor"] * 2 + ["normal"]
    assert verdicts[0].reason == "constant for 4 minutes on end"
    assert verdicts[1].reason.endswith("written as the number -9999")
    assert abs(verdicts[3].spans[0][0] - 7000) < 1536
    healthy = [
        v if v.channel == "2" else v.__class__(**vars(v) | {"label": "normal"}) for v in verdicts
    ]
    marked = mark_faulty(recording, healthy, ["missing"]).recording
    assert np.array_equal(np.isnan(marked.data), x == -9999)


def test_a_structure_that_comes_to_rest_is_not_noise():
    x = structure(12000, channels=3)
    x[6000:] = 0.03 * np.random.default_rng(0).standard_normal((6000, 3))
    assert labels(x) == ["normal"] * 3


def wandering(channels):
    return 0.1 * np.cumsum(np.random.default_rng(3).standard_normal((12000, channels)), axis=0)


def test_a_baseline_is_at_fault_only_where_it_is_unusual():
    x = structure(12000, channels=3)
    usual = found(x + wandering(3))
    assert usual == [("normal", "its baseline wanders, as the other channels' do")] * 3
    assert "no like channel" in found(x[:, :1] + wandering(1))[0][1]
    x[:, :1] += wandering(1)
    assert [label in ("trend", "drift") for label in labels(x)] == [True, False, False]


def test_a_dead_sensor_is_found_under_a_usual_baseline():
    x = structure(12000, channels=3)
    x[:, 0] = np.random.default_rng(0).standard_normal(12000)
    assert labels(x + np.outer(np.sin(TIME / 50), [9, 8, 7])) == ["minor", "normal", "normal"]


def test_other_sensors_get_only_the_checks_that_apply():
    noise = 0.01 * np.random.default_rng(0).standard_normal(12000)
    truck = 80 * np.exp(-(((TIME - 300) / 0.1) ** 2))
    force = np.maximum(50 * np.sin(TIME / 9) + noise, 0)
    marked = np.where(np.arange(12000) % 50, TIME + noise, -9999)
    x = [TIME / 9 + truck + noise, force, np.round(TIME / 200), 21.5 + 0 * TIME, marked, 0 * TIME]
    units = ["\u00b5m/m", "kN", "mrad", "\u00b0C", "microstrain", "ue"]
    expected = ["normal"] * 3 + ["unknown"] + ["missing"] * 2
    assert labels(np.stack(x, axis=1), units=units) == expected


@pytest.mark.parametrize(
    ("name", "unit", "quantity"),
    [
        ("a", "m/s\u00b2", "vibration"),
        ("Tilt sensor x", "mg", "vibration"),
        ("7", "counts", "vibration"),
        ("SG_12", "mV/V", "strain"),
        ("deckTemp2", "", "temperature"),
        ("x", "deg C", "temperature"),
        ("x", "deg", "tilt"),
        ("Wind speed", "m/s", "weather"),
    ],
)
def test_what_a_channel_measures(name, unit, quantity):
    assert quantities(Recording(np.zeros(1), 1, [name], [unit])) == [quantity]


def test_tones_and_ringing_impacts_are_not_faults():
    time = np.arange(30000) / 50
    tones = [np.sin(2 * np.pi * 2.5 * time), np.sin(2 * time) + 0.1 * np.sin(6 * time)]
    impacts = [vibration(50), vibration(50)]
    for x, pace, damping in zip(impacts, (31, 50), (0.15, 0.05), strict=True):
        x[9000:] += 300 * np.exp(-damping * pace * time[:21000]) * np.sin(pace * time[:21000])
    assert labels(np.stack(tones + impacts, axis=1), 50) == ["normal"] * 4


@pytest.mark.parametrize(("rows", "rate"), [(2000, 20), (6000, 5)])
def test_a_short_or_slow_recording_gets_the_checks_that_can_run(rows, rate):
    x = structure(rows, channels=4)
    x[:, 1], x[:, 2], x[500, 3] = np.nan, np.clip(x[:, 2], -1, 1), 400
    verdicts = found(x, rate)
    assert [label for label, _ in verdicts] == ["unknown", "missing", "square", "outlier"]
    assert verdicts[0][1].startswith("HAT needs 10")


@pytest.mark.parametrize("rows", [1, 2, 40, 70])
def test_a_few_rows_raise_no_alarm(rows):
    assert labels(structure(100)[-rows:]) == ["unknown"] * 6
