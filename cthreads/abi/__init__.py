"""The narrow waist: all that the compiler and the runtime know of each other.

Nothing here imports NumPy, xDSL or Vulkan when it loads.
"""

from cthreads.abi.conditions import Expr, describe, evaluate
from cthreads.abi.layout import GRID_NAMES, PUSH_CONSTANT_BYTES, Slot, scalar_slots, stored_as
from cthreads.abi.program import FEATURES, Access, Extent, Notice, Program, Requirement, Target
from cthreads.abi.reports import (
    FAULT_LOG_BYTES,
    LOG_HEADER_BYTES,
    MAX_RECORD_WORDS,
    PRINT_LOG_BYTES,
    Event,
    Site,
    first_fault,
    log_capacity,
    printed_text,
    read_log,
)
from cthreads.abi.serial import description_of, program_from
from cthreads.abi.types import (
    BOOL,
    COMPLEX,
    DTYPE_NAMES,
    FLOAT,
    INT,
    Array,
    Element,
    Field,
    Parameter,
    Record,
    Scalar,
    Signature,
    align_up,
    leaves,
)

__all__ = [
    "BOOL",
    "COMPLEX",
    "DTYPE_NAMES",
    "FAULT_LOG_BYTES",
    "FEATURES",
    "FLOAT",
    "GRID_NAMES",
    "INT",
    "LOG_HEADER_BYTES",
    "MAX_RECORD_WORDS",
    "PRINT_LOG_BYTES",
    "PUSH_CONSTANT_BYTES",
    "Access",
    "Array",
    "Element",
    "Event",
    "Expr",
    "Extent",
    "Field",
    "Notice",
    "Parameter",
    "Program",
    "Record",
    "Requirement",
    "Scalar",
    "Signature",
    "Site",
    "Slot",
    "Target",
    "align_up",
    "describe",
    "description_of",
    "evaluate",
    "first_fault",
    "leaves",
    "log_capacity",
    "printed_text",
    "program_from",
    "read_log",
    "scalar_slots",
    "stored_as",
]
