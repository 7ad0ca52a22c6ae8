"""Resends are recognised, and nothing else is taken for one."""

import pytest

from edgead.mqtt.client import Message
from edgead.mqtt.redelivery import Redeliveries


def bare(packet_ids, duplicate=False):
    return [Message("a/temp", b"21.5", False, each, duplicate) for each in packet_ids]


def after_a_restart(before):
    seen = Redeliveries()
    seen.sift(before)
    seen = Redeliveries(*seen.saved())
    seen.expect(resumed=True)
    return seen


@pytest.mark.parametrize("packet_ids", [[1] * 80, [1, 2, 3] * 30, range(1, 81), range(1, 1500)])
def test_the_same_value_under_a_reused_id_is_new(packet_ids):
    assert after_a_restart(bare(packet_ids)).sift(bare(packet_ids)) == bare(packet_ids)


def test_only_the_resends_among_reused_ids_are_dropped():
    seen = after_a_restart(bare([1, 2, 1, 2]))
    fresh = bare([4], duplicate=True) + bare([1, 2])
    assert seen.sift(bare([1, 2], duplicate=True) + fresh) == fresh


def test_resends_that_are_numbered_anew_are_known_by_their_order():
    def run(values, first_id, duplicate):
        numbered = enumerate(values, first_id)
        return [Message("a", value.encode(), False, n, duplicate) for n, value in numbered]

    seen, again = after_a_restart(run("abcabd", 40, False)), run("abda", 1, True)
    assert seen.sift(again) == again[3:]
