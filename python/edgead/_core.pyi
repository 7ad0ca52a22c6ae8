"""The compiled core. Its headers in cpp/ describe each array and each step."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

WARM_UP_ROWS: int
COLUMN_FIELDS: list[str]
CLOCK_FEATURES: int

class Batch:
    """Work space for `rows` rows. Each property is a view that the stages write in place."""

    def __init__(self, rows: int, columns: int, channels: int) -> None: ...
    @property
    def values(self) -> NDArray[np.float64]: ...
    @property
    def times(self) -> NDArray[np.float64]: ...
    @property
    def slots(self) -> NDArray[np.int32]: ...
    @property
    def z(self) -> NDArray[np.float32]: ...
    @property
    def rounding(self) -> NDArray[np.float32]: ...
    @property
    def origins(self) -> NDArray[np.float64]: ...
    @property
    def units(self) -> NDArray[np.float64]: ...
    @property
    def features(self) -> NDArray[np.float32]: ...
    @property
    def runs(self) -> NDArray[np.float32]: ...
    @property
    def ages(self) -> NDArray[np.int32]: ...
    @property
    def statuses(self) -> NDArray[np.uint8]: ...
    @property
    def is_scaled(self) -> NDArray[np.uint8]: ...
    @property
    def intervals(self) -> NDArray[np.float32]: ...
    @property
    def wall_clocks(self) -> NDArray[np.float64]: ...
    @property
    def forecasts(self) -> NDArray[np.float32]: ...

class ColumnRule:
    def __init__(
        self,
        *,
        states: int,
        transform: int,
        reports_on_change: bool,
        resolution: float,
        step: float,
        rest: float,
        varies: bool,
        low: float,
        turn: float,
        slope: float,
        alpha: float,
    ) -> None: ...

class Zone:
    def __init__(self, changes: Sequence[float], offsets: Sequence[float]) -> None: ...

class Clock:
    def __init__(
        self, period: float, gap: float, daily: bool, weekly: bool, zone: Zone
    ) -> None: ...

class Schedule:
    def __init__(
        self, channels: Sequence[int], table: NDArray[np.float32], phase: float
    ) -> None: ...

class Device:
    """A copy of what the normaliser keeps for one device."""

    elapsed: float
    age: float
    calibrated: float
    learns_scale: float
    came_at_once: float
    interval: float
    centres: list[float]
    scales: list[float]
    schedule: int
    columns: NDArray[np.float64]

class Normaliser:
    def __init__(
        self,
        rules: Sequence[ColumnRule],
        clock: Clock,
        schedules: Sequence[Schedule],
        calibration_rows: int,
    ) -> None: ...
    def start(
        self,
        slot: int,
        centres: Sequence[float] | NDArray[np.float64],
        scales: Sequence[float] | NDArray[np.float64],
        trained: int,
        calibrate: bool,
    ) -> None: ...
    def accept(self, slot: int) -> None: ...
    def accept_column(self, slot: int, index: int) -> None: ...
    def run(self, batch: Batch, rows: int) -> None: ...
    def device(self, slot: int) -> Device: ...
    def resume(self, slot: int, saved: Device) -> None: ...

class Ring:
    def __init__(self, length: int, width: int) -> None: ...
    @property
    def length(self) -> int: ...
    @property
    def width(self) -> int: ...
    def read(
        self, slots: NDArray[np.int32], ages: NDArray[np.int32], out: NDArray[np.float32]
    ) -> None:
        """Fill (devices, length, width), oldest first. A slot whose age is 0 is emptied first."""

    def append(self, slots: NDArray[np.int32], entries: NDArray[np.float32]) -> None: ...

class Vocabulary:
    def __init__(self, known: Sequence[Sequence[float]], tolerances: Sequence[float]) -> None: ...
    @property
    def offsets(self) -> list[int]: ...
    def lookup(self, values: NDArray[np.float64]) -> NDArray[np.int64]:
        """Each cell's token: that of the nearest known value, or its column's OOV or blank."""

FRAME_MAGIC: int
FRAME_MAX_BYTES: int
FRAME_MAX_COLUMNS: int

def frame_header(frame: bytes) -> tuple[int, str, int, bool]:
    """Check a frame and give its schema id, device, sequence number and whether it is an alert."""

def unpack_readings(frame: bytes) -> tuple[int, str, float | None, list[int | float | None]]:
    """The schema id, device, time and values. An int is a state's index; None is absent."""

def frame_to_wire(frame: bytes) -> bytes: ...
def frame_from_wire(between_zeros: bytes) -> bytes:
    """Undo COBS. Empty if the bytes are not COBS or are too many for a frame."""

class FrameNode:
    """One end of a link, which numbers the frames that it packs."""

    def __init__(self, device: str, schema: int, columns: int = 0) -> None: ...
    def pack_readings(
        self,
        values: Sequence[int | float | tuple[int, int] | None],
        time: tuple[int, int] | None = None,
    ) -> bytes:
        """An int is a state and a pair is (digits, places). `time` is (seconds, milliseconds)."""

    def pack_alert(self, alert: tuple[int, int, int, int, float]) -> bytes:
        """`alert` is (event, kind, open, cause, score)."""

    def unpack_alert(self, frame: bytes) -> tuple[int, int, int, int, float]: ...

KNEE: float

def tokenise(
    vocabulary: Vocabulary,
    centres: NDArray[np.float64],
    gains: NDArray[np.float64],
    values: NDArray[np.float64],
    tokens: NDArray[np.int64],
    numbers: NDArray[np.float32],
) -> bool: ...

class Neighbours:
    def __init__(
        self, points: NDArray[np.float32], is_state: NDArray[np.bool_], nearest: int
    ) -> None: ...
    def closest(self) -> NDArray[np.int64]:
        """The `nearest` other points of each point, in one flat array."""

    def weigh(
        self, tokens: NDArray[np.int64], numbers: NDArray[np.float32], signals: NDArray[np.float64]
    ) -> None: ...

class LimitChecker:
    def __init__(
        self, rules: NDArray[np.int64], tails: NDArray[np.float64], columns: int
    ) -> None: ...
    def check(
        self, values: NDArray[np.float64], tokens: NDArray[np.int64], surprises: NDArray[np.float64]
    ) -> float: ...

class Modes:
    def __init__(
        self,
        log_weights: NDArray[np.float32],
        means: NDArray[np.float32],
        precisions: NDArray[np.float32],
        log_chances: NDArray[np.float32],
    ) -> None: ...
    def weigh(
        self,
        tokens: NDArray[np.int64],
        numbers: NDArray[np.float32],
        evidence: NDArray[np.float32],
        signals: NDArray[np.float64],
    ) -> None: ...
    @property
    def spreads(self) -> NDArray[np.float32]: ...
    @property
    def fits(self) -> NDArray[np.float32]: ...
    @property
    def deviations(self) -> NDArray[np.float32]: ...
