from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placelog.model.quantity import MAX_UNITS, QuantityError, format_amount, parse_quantity, to_units


@pytest.mark.parametrize(
    ("value", "amount"),
    [
        ("1", 1),
        ("+1", 1),
        ("-1.5", Fraction(-3, 2)),
        (".5", Fraction(1, 2)),
        ("5.", 5),
        ("250m", Fraction(1, 4)),
        ("3u", Fraction(3, 10**6)),
        ("123456789n", Fraction(123456789, 10**9)),
        ("2k", 2000),
        ("1E", 10**18),
        ("1E3", 1000),
        ("100e-3", Fraction(1, 10)),
        ("0.1Ki", Fraction(512, 5)),
        ("1Ei", 2**60),
        ("Mi", 0),
        (" 4Gi ", 4 * 2**30),
        (7, 7),
        (0.1, Fraction(1, 10)),
        (1e21, 10**21),
    ],
)
def test_every_spelling_is_read_exactly(value, amount):
    assert parse_quantity(value) == amount


@pytest.mark.parametrize(
    "value",
    [
        *["", "1K", "1 Gi", "1gi", "1ki", "1GB", "1e", "1e1.5", "1.2.3", "--1", "1_000", "\u0663", "9" * 5000, "-1"],
        *[True, None, [1], float("nan"), float("inf")],
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_what_is_no_amount_is_refused_in_a_short_message(value):
    with pytest.raises(QuantityError) as refusal:
        to_units("memory", value)
    assert len(str(refusal.value)) < 100


@pytest.mark.parametrize(
    ("resource", "value", "units"),
    [
        ("cpu", "1.5", 1500),
        ("cpu", "0.0001", 1),
        ("cpu", 0.7, 700),
        ("cpu", "1E", MAX_UNITS),
        ("memory", "102400m", 103),
        ("memory", "16Ei", MAX_UNITS),
        ("memory", "1e999999999999", MAX_UNITS),
        ("memory", "1e-999999999999", 1),
        ("memory", "0e999999999999", 0),
        ("nvidia.com/gpu", 2, 2),
    ],
)
def test_units_are_rounded_up_and_capped(resource, value, units):
    assert to_units(resource, value) == units


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 1500, "1500m"),
        ("cpu", 2000, "2"),
        ("memory", 4 * 2**30, "4Gi"),
        ("memory", 1536 * 2**20, "1536Mi"),
        ("memory", 500 * 10**6, "500M"),
        ("memory", 1025, "1025"),
        ("memory", 0, "0"),
        ("hugepages-2Mi", 2**21, "2Mi"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_amounts_are_written_as_people_write_them(resource, amount, text):
    assert format_amount(resource, amount) == text


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from(["cpu", "memory"]), st.integers(0, 2**20), st.sampled_from([1, 1000, 2**10, 10**9, 2**40]))
def test_a_written_amount_reads_back(resource, count, size):
    assert to_units(resource, format_amount(resource, count * size)) == count * size
