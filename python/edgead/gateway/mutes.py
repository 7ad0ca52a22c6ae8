"""Which devices and sensors have their new alerts held back, and until when."""

from collections.abc import Collection

from edgead.data.cells import fold
from edgead.storage.store import Store
from edgead.storage.tables import StoredMute


class Mutes:
    def __init__(self, store: Store) -> None:
        self.by_device = {mute.device: mute for mute in store.read(StoredMute)}
        self._store = store

    def hold(self, device: str, columns: Collection[str]) -> bool:
        """Whether they hold back an incident about these sensors."""
        if (mute := self.by_device.get(device)) is None:
            return False
        sensors = set(map(fold, mute.sensors))
        return bool(mute.until or (columns and sensors.issuperset(map(fold, columns))))

    def of(self, device: str) -> StoredMute:
        return self.by_device.get(device) or StoredMute(device, 0.0)

    def change(self, device: str, until: float, sensor: str | None = None) -> None:
        """0 ends a mute. For a whole device, it ends those of its sensors too."""
        mute = self.of(device)
        if sensor is None:
            self._put(StoredMute(device, until, mute.sensors if until else {}))
        else:
            others = {name: end for name, end in mute.sensors.items() if fold(name) != fold(sensor)}
            self._put(StoredMute(device, mute.until, others | ({sensor: until} if until else {})))

    def expire(self, now: float) -> list[str]:
        """Returns the devices of which a mute has run out."""
        ended = []
        for mute in list(self.by_device.values()):
            sensors = {name: until for name, until in mute.sensors.items() if until > now}
            left = StoredMute(mute.device, mute.until * (mute.until > now), sensors)
            if left != mute or not (left.until or sensors):
                self._put(left)
                ended.append(mute.device)
        return ended

    def _put(self, mute: StoredMute) -> None:
        if mute.until or mute.sensors:
            self.by_device[mute.device] = mute
            self._store.put(mute)
        else:
            self.by_device.pop(mute.device, None)
            self._store.delete(StoredMute, mute.device)
