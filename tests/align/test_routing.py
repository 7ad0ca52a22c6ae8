import pytest

from edgead.align.routing import MAX_UNROUTED, Router, match_group
from edgead.data.errors import PayloadError
from edgead.data.readings import Reading
from edgead.data.schema import Column, Role, Schema, Timing
from edgead.model.bundle import Group
from edgead.payloads.options import Limits


def group(device, names, merged=False):
    columns = tuple(Column(name, Role.MEASUREMENT) for name in names.split())
    return Group(device, Schema(columns, Timing(60, 300, merged=merged)), (device,))


GROUPS = [
    group("plug", "power voltage current"),
    group("room", "temperature humidity", merged=True),
    group("office", "temperature humidity co2", merged=True),
]


def reading(device, names):
    return Reading(device, None, dict.fromkeys(names.split(), 1.0))


@pytest.mark.parametrize(
    ("device", "names", "index"),
    [
        ("office", "temperature", 2),
        ("new", "Power Voltage extra", 0),
        ("new", "temperature humidity", 1),
        ("new", "temperature humidity co2", 2),
        ("new", "voltage contact", None),
        ("plug", "temperature humidity", 1),
    ],
)
def test_by_name_or_else_by_columns(device, names, index):
    assert match_group(GROUPS, device, names.split()) == index


@pytest.mark.parametrize(("third", "index"), [("co2", 2), ("temperature", 1)])
def test_a_device_that_reports_piecemeal_waits_until_its_kind_is_clear(third, index):
    router = Router(GROUPS)
    names = ["temperature", "humidity", third, "other"]
    assert [router.route(reading("new", name)) for name in names] == [None, None, index, index]
    assert not router.unrouted


def test_unscored_are_listed_within_bounds():
    router = Router(GROUPS)
    for number in range(MAX_UNROUTED + 50):
        router.route(reading(f"d{number}", "contact"))
        router.route(reading("chatty", f"field{number}"))
    assert len(router.unrouted) == MAX_UNROUTED
    assert len(router.unrouted["chatty"]) < 20
    assert router.unrouted[f"d{MAX_UNROUTED}"] == {"contact"}


def test_past_the_limit_only_trained_devices_are_admitted():
    router = Router(GROUPS, Limits(devices=1))
    assert router.route(reading("first", "power voltage")) == 0
    with pytest.raises(PayloadError, match="1 devices already"):
        router.route(reading("second", "power voltage"))
    assert router.route(reading("plug", "power")) == 0
    router.forget("first")
    router.forget("plug")
    assert router.route(reading("second", "power voltage")) == 0
