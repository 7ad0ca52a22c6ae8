"""Resends are recognised, and nothing else is taken for one."""

import random
from contextlib import closing

import pytest

from edgead.mqtt.client import Message
from edgead.mqtt.receipts import Receipts
from edgead.mqtt.redelivery import Redeliveries


def bare(packet_ids, duplicate=False):
    return [Message("a/temp", b"21.5", False, each, duplicate) for each in packet_ids]


def after_a_restart(before):
    seen = Redeliveries(Receipts())
    seen.sift(before)
    seen = Redeliveries(Receipts(), *seen.saved())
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


def counted(payloads, first_id=1):
    """As Mosquitto numbers them."""
    return [
        Message("a/temp", str(payload).encode(), False, (n - 1) % 65_535 + 1)
        for n, payload in enumerate(payloads, first_id)
    ]


def killed_after(folder, messages):
    """Nothing was checkpointed, but all was acknowledged."""
    with closing(Receipts(folder)) as receipts:
        seen = Redeliveries(receipts)
        seen.expect(resumed=True)
        new = [m for at in range(0, len(messages), 700) for m in seen.sift(messages[at : at + 700])]
        receipts.write()
    return new


@pytest.mark.parametrize("first_id", [1, 30_000, 65_000])
@pytest.mark.parametrize("waiting", [1, 5, 3000])
def test_what_waited_at_a_brokers_save_is_known_after_each_kill(tmp_path, first_id, waiting):
    saved = counted(range(waiting), first_id)
    for kill in range(4):
        fresh = counted((f"{kill} {n}" for n in range(20_000)), first_id + waiting)
        assert killed_after(tmp_path, saved + fresh) == saved * (not kill) + fresh


def test_bare_values_are_known_by_their_order(tmp_path):
    values = random.Random(0).choices([21.4, 21.5, 21.6], k=9000)
    killed_after(tmp_path, counted(values))
    fresh = counted([21.7, *values[2501:]], 2501)
    assert killed_after(tmp_path, counted(values[2000:2500], 2001) + fresh) == fresh


@pytest.mark.parametrize("cycle", [[21.5], [1, 2, 3]])
def test_values_that_merely_repeat_are_new_under_the_ids_that_a_broker_went_back_to(cycle):
    seen = Redeliveries(Receipts())
    seen.sift(counted(cycle * 3000))
    seen.expect(resumed=True)
    fresh = counted(cycle * 300, 3000 * len(cycle) - 599)
    assert seen.sift(fresh) == fresh


def test_a_new_session_has_no_repeats(tmp_path):
    killed_after(tmp_path, messages := counted(range(2000)))
    with closing(Receipts(tmp_path)) as receipts:
        receipts.expect(resumed=False)
        receipts.write()
    assert killed_after(tmp_path, messages) == messages
