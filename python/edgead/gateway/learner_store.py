"""Learners in the state database. A model or a piece of a sample is written only once."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from edgead.data.errors import EdgeadError
from edgead.data.text import one_line
from edgead.gateway.lanes import Lane
from edgead.gateway.learner import Learner, Notes
from edgead.learn.sample import Piece
from edgead.model.bundle import Bundle, Group
from edgead.storage.store import Store
from edgead.storage.tables import StoredLearnedModel, StoredLearner, StoredPiece

log = logging.getLogger(__name__)


class LearnerStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._renewals: dict[Learner, int] = {}
        """The store's, when each learner was last written."""

    def put(self, learner: Learner) -> None:
        store, key, notes = self._store, _key(learner), learner.notes
        if self._renewals.get(learner) != store.renewals:
            learner.saved_model, learner.saved_pieces = None, set()
        self._renewals[learner], pieces = store.renewals, notes.sample.pieces
        for serial in learner.saved_pieces - pieces.keys():
            store.delete(StoredPiece, f"{serial} {key}")
        for serial in pieces.keys() - learner.saved_pieces:
            store.put(StoredPiece(f"{serial} {key}", msgspec.msgpack.encode(pieces[serial])))
        if learner.model and learner.model is not learner.saved_model:
            store.put(
                StoredLearnedModel(key, learner.name, learner.number, learner.model.to_bytes())
            )
        learner.saved_model, learner.saved_pieces = learner.model, set(pieces)
        rest = msgspec.msgpack.encode(replace(notes, sample=replace(notes.sample, pieces={})))
        snapshots = learner.lane.snapshot(learner.name) if learner.lane else (b"", b"")
        store.put(StoredLearner(key, learner.name, learner.number, rest, *snapshots))

    def delete(self, learner: Learner) -> None:
        self._renewals.pop(learner, None)
        for serial in learner.saved_pieces:
            self._store.delete(StoredPiece, f"{serial} {_key(learner)}")
        self._store.delete(StoredLearnedModel, _key(learner))
        self._store.delete(StoredLearner, _key(learner))

    def read(self, lane_for: Callable[[str, Group], Lane]) -> Iterator[Learner]:
        """Each device's in their order. One that is damaged is deleted, and so begins again."""
        pieces: dict[str, dict[int, bytes]] = defaultdict(dict)
        for piece in self._store.read(StoredPiece):
            serial, _, key = piece.key.partition(" ")
            pieces[key][int(serial)] = piece.piece
        models = {each.key: each.model for each in self._store.read(StoredLearnedModel)}
        for row in sorted(self._store.read(StoredLearner), key=lambda each: each.number):
            own = pieces.pop(row.key, {})
            try:
                learner = _restored(row, own, models.pop(row.key, None), lane_for)
            except (msgspec.DecodeError, EdgeadError, KeyError) as error:
                log.warning("%s", one_line(f"{row.device} is learned anew: {error!r}"))
                (learner := Learner(row.device, row.number)).saved_pieces = set(own)
                self.delete(learner)
            else:
                self._renewals[learner] = self._store.renewals
                yield learner


def _restored(
    row: StoredLearner,
    pieces: dict[int, bytes],
    model: bytes | None,
    lane_for: Callable[[str, Group], Lane],
) -> Learner:
    learner = Learner(row.device, row.number, msgspec.msgpack.decode(row.notes, type=Notes))
    decode = msgspec.msgpack.Decoder(Piece).decode
    learner.notes.sample.pieces = {serial: decode(pieces[serial]) for serial in sorted(pieces)}
    if model is not None:
        bundle = Bundle.from_bytes(model)
        learner.use(bundle, lane := lane_for(row.device, bundle.group()))
        lane.restore(row.device, (row.aligner, row.detector))
    learner.saved_model, learner.saved_pieces = learner.model, set(pieces)
    return learner


def _key(learner: Learner) -> str:
    return f"{learner.number} {learner.name}"
