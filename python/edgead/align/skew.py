"""Whose clock is wrong when a device's differs from the gateway's.

Each device votes with the lead of its stamps over their arrival. Stamps from the past may be a
backlog, so they count once their lead has held steady. Where most devices agree on a lead, it is
the gateway that is wrong. A lone device is believed only if it is ahead, as no backlog can be, and
no device has agreed with the gateway: one without a battery for its clock starts in the past.
"""

from dataclasses import dataclass

from edgead.align.clock import EARLIEST, MOST_SKEW

_STEADY_WITHIN = 60.0
_STEADY_FOR = 10.0
_FURTHEST_ALONE = 365 * 86_400.0
_FEW = 16
"""Among so few, one vote can change the verdict, and counting them costs nothing."""


@dataclass(slots=True)
class _Voter:
    lead: float
    claim: float
    since: float
    is_settled: bool = False
    vote: float | None = None


class Skew:
    def __init__(self) -> None:
        self.behind = 0.0
        """Seconds by which the gateway's clock is behind the devices'. Negative if it is ahead."""
        self.wrong: dict[str, float] = {}
        """The lead of each device whose own clock is wrong."""
        self.is_stale = False
        """Whether a vote has changed since the last `review`."""
        self._voters: dict[str, _Voter] = {}
        self.is_confirmed = False
        """Whether some device has agreed with the gateway's clock."""

    @property
    def correction(self) -> float:
        """What to add to the gateway's time. Stamps from its past are believed as they are."""
        return max(0.0, self.behind)

    def hear(self, device: str, claim: float, now: float) -> bool:
        """Take a stamp that has a zone. Returns whether to `review` before it is placed."""
        voter, lead = self._voters.get(device), claim - now
        if voter is None or abs(lead - voter.lead) > _STEADY_WITHIN:
            is_plain = lead > 0 if voter is None else claim == voter.claim  # ahead, or stopped
            former = voter.vote if voter else None
            voter = self._voters[device] = _Voter(lead, claim, now, vote=former)
            if not is_plain and abs(lead) > MOST_SKEW:
                return False
        elif voter.is_settled or now - voter.since < max(_STEADY_FOR, 5 * abs(lead - voter.lead)):
            return False
        vote = lead if abs(lead) > MOST_SKEW else 0.0
        self.is_confirmed |= not vote
        self.is_stale |= vote != voter.vote
        voter.is_settled, voter.vote = True, vote
        return self.is_stale and len(self._voters) <= _FEW

    def review(self, now: float) -> list[str]:
        """Count the votes. Returns the devices that were believed, and no longer are."""
        voters = {name: (v.vote, v.claim) for name, v in self._voters.items() if v.vote is not None}
        votes = sorted(vote for vote, claim in voters.values() if claim >= EARLIEST)
        middle = votes[len(votes) // 2] if votes else 0.0
        agreeing = sum(abs(vote - middle) <= MOST_SKEW for vote in votes)
        is_credible = 0 < middle < _FURTHEST_ALONE or now < EARLIEST
        is_enough = agreeing > 1 or (is_credible and not self.is_confirmed)
        before, self.is_stale = self.correction, False
        self.behind = middle if is_enough and 2 * agreeing > len(votes) else 0.0
        leads = {name: vote - self.behind for name, (vote, _) in voters.items()}
        self.wrong = {name: lead for name, lead in leads.items() if abs(lead) > MOST_SKEW}
        has_fallen = self.correction < before - MOST_SKEW
        return [name for name, lead in self.wrong.items() if has_fallen and lead > 0]

    def has_voted(self, device: str) -> bool:
        return device in self._voters and self._voters[device].vote is not None

    def forget(self, device: str) -> None:
        self.is_stale |= self._voters.pop(device, None) is not None

    def begin_again(self) -> None:
        """The gateway's clock has been set, so the votes were about another."""
        self._voters.clear()
        self.is_confirmed, self.is_stale = False, True
