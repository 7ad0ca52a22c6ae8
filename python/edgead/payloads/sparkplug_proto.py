"""The part of Sparkplug B's protobuf schema that holds sensor values.

It is declared here because generated code would tie the package to one release of protobuf.
"""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from edgead.data.errors import PayloadError

_BOOLEAN = 11

# Strings are declared as bytes, which is the same on the wire and cannot fail to decode.
_MESSAGES: dict[str, dict[int, tuple[str, Field.Type.ValueType | str]]] = {
    "Payload": {
        1: ("timestamp", Field.TYPE_UINT64),
        2: ("metrics", "Metric"),
        3: ("seq", Field.TYPE_UINT64),
    },
    "Metric": {
        1: ("name", Field.TYPE_BYTES),
        2: ("alias", Field.TYPE_UINT64),
        3: ("timestamp", Field.TYPE_UINT64),
        4: ("datatype", Field.TYPE_UINT32),
        5: ("is_historical", Field.TYPE_BOOL),
        7: ("is_null", Field.TYPE_BOOL),
        10: ("int_value", Field.TYPE_UINT32),
        11: ("long_value", Field.TYPE_UINT64),
        12: ("float_value", Field.TYPE_FLOAT),
        13: ("double_value", Field.TYPE_DOUBLE),
        14: ("boolean_value", Field.TYPE_BOOL),
        15: ("string_value", Field.TYPE_BYTES),
        18: ("template_value", "Template"),
    },
    "Template": {2: ("metrics", "Metric"), 5: ("is_definition", Field.TYPE_BOOL)},
}


def _payload_class() -> Any:
    file = FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        if title == "Metric":
            message.oneof_decl.add(name="value")
        for number, (name, kind) in fields.items():
            label = Field.LABEL_REPEATED if name == "metrics" else Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if isinstance(kind, str):
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kind
            if name.endswith("_value"):
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def parse(payload: bytes) -> Any:
    try:
        return Payload.FromString(payload)
    except DecodeError:
        raise PayloadError("malformed", "the payload is not Sparkplug B") from None


def rebirth_request(now: float) -> bytes:
    metric = {"name": b"Node Control/Rebirth", "datatype": _BOOLEAN, "boolean_value": True}
    return bytes(Payload(timestamp=int(now * 1000), metrics=[metric]).SerializeToString())
