"""The model file: one zip of a manifest, ONNX graphs and plain arrays. Loading runs no code."""

import hashlib
import io
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgead.data.atomic import replacing
from edgead.data.errors import ModelError
from edgead.data.schema import Schema
from edgead.model.migrations import FORMAT_VERSION, migrate

MAX_UNPACKED_BYTES = 1 << 30

_MANIFEST = "manifest.json"
_MANIFEST_DIGEST = "manifest.sha256"
_LEARNED = (".onnx", ".npy")
_REMEDY = "copy it again or train again"

T = TypeVar("T")


@dataclass(frozen=True)
class Encoder:
    """An int8 graph with all that is needed to feed it and to read its output."""

    graph: bytes
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def settings_as(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self.settings, kind)
        except msgspec.ValidationError as error:
            raise ModelError(f"the model's settings are unusable ({error}); {_REMEDY}") from None


@dataclass(frozen=True)
class Group:
    """The model for all devices that report the same columns."""

    name: str
    schema: Schema
    devices: tuple[str, ...] = ()
    """Those seen in training."""
    stream: Encoder | None = None
    records: Encoder | None = None
    """Beside a stream encoder, this one names the broken pairs of anomalous samples."""
    false_alarms: str | None = None
    """A rate chosen after training, which takes the place of the trained one."""


class _EncoderEntry(msgspec.Struct):
    graph: str
    arrays: dict[str, str]
    settings: dict[str, Any]


class _GroupEntry(msgspec.Struct):
    name: str
    schema: Schema
    devices: tuple[str, ...]
    encoders: dict[Literal["stream", "records"], _EncoderEntry]
    false_alarms: str | None


class _Versioned(msgspec.Struct):
    format: int


class _Manifest(_Versioned):
    provenance: dict[str, Any]
    groups: list[_GroupEntry]
    checksums: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    """A trained model: what `fit_stream` and `fit_records` return and `edgead.load` reads."""

    groups: tuple[Group, ...]
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> Literal["stream", "records"]:
        return "stream" if self.groups[0].stream else "records"

    @cached_property
    def id(self) -> str:
        """A short digest of what was learned, which alerts carry as `model`.

        A new false-alarm rate leaves it as it is, so a gateway keeps its devices' state.
        """
        learned = (data for name, data in self._members().items() if name.endswith(_LEARNED))
        return _digest(b"".join(learned))[:12]

    def group(self, name: str | None = None) -> Group:
        """The group of that name, or the one that was trained on the device of that name."""
        if name is None and len(self.groups) == 1:
            return self.groups[0]
        for group in self.groups:
            if name == group.name:
                return group
        for group in self.groups:
            if name in group.devices:
                return group
        names = ", ".join(repr(group.name) for group in self.groups)
        problem = "has several device groups" if name is None else f"has no group {name!r}"
        raise ModelError(f"the model {problem}; name one of {names}")

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as scratch:
            scratch.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in self._members().items():
                # A bare ZipInfo has a fixed date, so equal models are equal files.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Bundle":
        try:
            with Path(path).open("rb") as file:
                return cls._unpack(file, str(path))
        except OSError as error:
            raise ModelError(f"cannot read the model {path}: {error.strerror}") from None

    @classmethod
    def from_bytes(cls, data: bytes) -> "Bundle":
        return cls._unpack(io.BytesIO(data), "the model")

    def _members(self) -> dict[str, bytes]:
        members: dict[str, bytes] = {}
        entries = []
        for index, group in enumerate(self.groups):
            entry = _GroupEntry(group.name, group.schema, group.devices, {}, group.false_alarms)
            for kind in ("stream", "records"):
                if encoder := getattr(group, kind):
                    entry.encoders[kind] = _store(encoder, f"{index}/{kind}", members)
            entries.append(entry)
        checksums = {name: _digest(content) for name, content in members.items()}
        manifest = _Manifest(FORMAT_VERSION, self.provenance, entries, checksums)
        text = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
        return {_MANIFEST: text, _MANIFEST_DIGEST: _digest(text).encode(), **members}

    @classmethod
    def _unpack(cls, file: io.BufferedIOBase, name: str) -> "Bundle":
        try:
            with zipfile.ZipFile(file) as archive:
                manifest, members = _verified_members(archive, name)
            groups = tuple(
                Group(
                    entry.name,
                    entry.schema,
                    entry.devices,
                    false_alarms=entry.false_alarms,
                    **{kind: _restore(part, members) for kind, part in entry.encoders.items()},
                )
                for entry in manifest.groups
            )
        except ModelError:
            raise
        except _DAMAGE as error:
            raise ModelError(
                f"{name} is not an edgead model, or is cut short or damaged ({error}); {_REMEDY}"
            ) from None
        if not groups or not all(group.stream or group.records for group in groups):
            raise ModelError(f"{name} holds no encoder; {_REMEDY}")
        return cls(groups, manifest.provenance)


# What zipfile, zlib, msgspec and numpy raise on bytes that are not what they claim to be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.DecodeError,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _verified_members(archive: zipfile.ZipFile, name: str) -> tuple[_Manifest, dict[str, bytes]]:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ModelError(f"{name} unpacks to more than 1 GiB, which no model does; {_REMEDY}")
    text = archive.read(_MANIFEST)
    version = msgspec.json.decode(text, type=_Versioned).format
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{name} has format version {version}, newer than the {FORMAT_VERSION} "
            "that this edgead reads; upgrade edgead"
        )
    manifest = msgspec.json.decode(text)
    checksums = {_MANIFEST: archive.read(_MANIFEST_DIGEST).decode(), **manifest["checksums"]}
    members = {member: archive.read(member) for member in checksums}
    for member, checksum in checksums.items():
        if _digest(members[member]) != checksum:
            raise ModelError(f"{name} was altered: {member} fails its checksum; {_REMEDY}")
    migrate(manifest, members)
    return msgspec.convert(manifest, _Manifest), members


def _store(encoder: Encoder, folder: str, members: dict[str, bytes]) -> _EncoderEntry:
    entry = _EncoderEntry(f"{folder}/encoder.onnx", {}, encoder.settings)
    members[entry.graph] = encoder.graph
    for name, array in encoder.arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        entry.arrays[name] = f"{folder}/{name}.npy"
        members[entry.arrays[name]] = buffer.getvalue()
    return entry


def _restore(entry: _EncoderEntry, members: dict[str, bytes]) -> Encoder:
    arrays = {
        name: np.load(io.BytesIO(members[member]), allow_pickle=False)
        for name, member in entry.arrays.items()
    }
    return Encoder(members[entry.graph], entry.settings, arrays)
