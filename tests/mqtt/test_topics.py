from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from edgead.data.text import one_line
from edgead.mqtt.topics import level, matcher, overlap


@given(st.text(min_size=1, max_size=15))
@example("a/b")
@example("a%2Fb")
@example("$SYS")
@example("+#\0\n\uffff")
def test_a_name_is_one_level_and_can_be_read_back(name):
    assert level(name).isprintable()
    assert not set(level(name)) & set("/+#")
    assert unquote(level(name)) == name


def test_plain_names_are_left_as_they_are():
    assert level("Küche pump-3_a.b") == "Küche pump-3_a.b"


def test_long_and_empty_names_stay_apart():
    names = ["", "/" * 250, "/" * 251, "x" * 300, "x" * 301, level("x" * 300)]
    assert len({level(name) for name in names}) == len(names)
    assert all(0 < len(level(name)) <= 200 for name in names)


@given(st.text())
@example("pump\nraised anomaly: forged\r\x1b[2K\u2028")
def test_outside_text_stays_on_its_line_of_the_log(text):
    assert one_line(text).isprintable()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a/+/c", "a/b/+", True),
        ("a/#", "a", True),
        ("a/+", "a", False),
        ("a/+/c", "b/+/c", False),
        ("$share/site/a/+", "a/b", True),
    ],
)
def test_overlap(first, second, expected):
    assert overlap(first, second) == overlap(second, first) == expected


@given(*(st.lists(st.sampled_from(levels), min_size=1, max_size=4) for levels in ("ab+", "ab")))
def test_a_topic_overlaps_the_filters_that_match_it(filter_levels, topic_levels):
    topic = "/".join(topic_levels)
    for topic_filter in ("/".join(filter_levels), "/".join([*filter_levels, "#"])):
        assert overlap(topic_filter, topic) == topic_matches_sub(topic_filter, topic)


def joined(*levels):
    return st.lists(st.sampled_from(["a", "b.", "", *levels]), min_size=1, max_size=3).map("/".join)


filters = st.just("#") | st.tuples(joined("+"), st.sampled_from(["", "/#"])).map("".join)


@given(st.lists(filters.filter(bool), min_size=1, max_size=3), joined("bc", "\n"))
def test_a_topic_goes_to_the_first_filter_that_paho_would_match(filters, topic):
    first = next((n for n, each in enumerate(filters, 1) if topic_matches_sub(each, topic)), None)
    match = matcher(filters).fullmatch(topic)
    assert (match and match.lastindex) == first
