"""The one place where onnxruntime is imported and set up."""

import os
from collections.abc import Mapping
from typing import TypeAlias

import onnxruntime

from edgead.data.errors import ModelError

Session: TypeAlias = onnxruntime.InferenceSession


def open_session(graph: bytes, fixed_axes: Mapping[str, int] | None = None) -> Session:
    """A session on one thread that sleeps when idle and reads no file.

    With the lengths of its `fixed_axes` known, the graph's shape arithmetic is done once.
    """
    # For programs that imported onnxruntime before edgead could set its variable.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A graph may name outside files for its weights; nothing can be found under this path.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    options.enable_cpu_mem_arena = not fixed_axes  # with known sizes, it only costs time
    for axis, length in (fixed_axes or {}).items():
        options.add_free_dimension_override_by_name(axis, length)
    try:
        return Session(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # noqa: BLE001  (onnxruntime's errors share no narrower base)
        raise ModelError(f"the model's graph does not load ({error}); train again") from None
