"""Format 1: what a program's JSON holds. docs/format.md says what each part means.

Files outlive releases, so nothing here is taken from the compiler, and nothing here may change or go.
A release may add a word or a kind. Any other change needs a new format, beside this one.

A type is a name from below, `[type]` for a list, or `type?` for one that may be null.
"""

from typing import TypeAlias

Fields: TypeAlias = dict[str, str]

# Their limits are in `records`. A "size" is an "int", or "#k" for the k-th formula.
PLAIN = ("bool", "int", "count", "number", "text", "name", "hex", "size")

WORDS = {
    name: words.split()
    for name, words in {
        "dtype": "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64",
        "space": "argument result constant",
        "operator": """add multiply maximum minimum subtract negative absolute equal not_equal less less_equal
            bitwise_and bitwise_or bitwise_xor invert left_shift right_shift floor_divide remainder fmod floor
            ceil trunc rint copysign signbit divide sqrt exp exp2 expm1 log log2 log10 log1p tanh sin cos tan
            arcsin arccos arctan sinh cosh arcsinh arccosh arctanh cbrt arctan2 hypot power
            exp_of_non_positive erf erfc multiply_add sort_key where cast""",
        "reducer": "add multiply maximum minimum bitwise_and bitwise_or bitwise_xor",
        "error": """ArithmeticError AssertionError AttributeError Exception FloatingPointError IndexError
            KeyError LookupError MemoryError NameError NotImplementedError OSError OverflowError RuntimeError
            StopIteration TimeoutError TypeError UnboundLocalError ValueError ZeroDivisionError""",
        "target_name": "cpu cuda ascend-910b ascend-950",
        "collective": "all_reduce all_gather reduce_scatter all_to_all",
        "precision": "fast",
        "class": """array memmap device_array bool int float tuple list dict ordered_dict deque set slice
            namespace""",
        "conversion": "bool int float scalar copy list dict ordered_dict namespace",
    }.items()
}

# Entries of a table are referred to by their places, and refer only to earlier entries of their own table.
TABLES = {
    "formula": "formulas",
    "array": "arrays",
    "buffer": "buffers",
    "place": "places",
    "body": "bodies",
    "node": "nodes",
}

RECORDS: dict[str, Fields] = {
    "program": {
        "name": "text",
        "target": "target",
        "arguments": "[buffer]",
        "sizes": "[size]",
        "results": "[buffer]",
        "call": "call",
    },
    "graph": {"outputs": "[output]", "effects": "[node]"},
    "output": {"buffer": "buffer", "value": "node"},
    "array": {"member": "text", "dtype": "dtype", "shape": "[count]"},
    "buffer": {
        "name": "name",
        "space": "space",
        "dtype": "dtype",
        "shape": "[size]",
        "strides": "[size]?",
        "data": "array?",
        "by_value": "bool",
    },
    "place": {"file": "text", "line": "count", "is_node": "bool", "scope": "scope?"},
    "scope": {"name": "text", "tile": "tile?", "buffers": "count?"},
    "tile": {"sizes": "[count]", "is_one": "bool"},
    "body": {"parent": "body?"},
    "map": {"axes": "[size]", "index": "[size]", "lookups": "[size]"},
    "exchange": {"operation": "collective", "ranks": "count", "reducer": "reducer?", "eager": "bool"},
    "term": {"coefficient": "int", "factors": "[size]"},
    "target": {
        "name": "target_name",
        "machine": "machine?",
        "costs": "[cost]",
        "tile": "tile?",
        "buffers": "count?",
        "precision": "precision?",
        "choices": "[choice]",
    },
    "machine": {
        "name": "text",
        "cores": "count",
        "vector_bytes": "count",
        "vector_registers": "count",
        "matrix_tile": "[count]",
        "memories": "[memory]",
        "alignment": "count",
        "vector_operations_per_cycle": "number",
        "dispatch_cycles": "number",
        "triple": "text",
        "processor": "text",
        "features": "text",
    },
    "memory": {"name": "text", "size": "count", "bytes_per_cycle": "number"},
    "cost": {"name": "name", "is_instruction": "bool", "value": "number"},
    "choice": {"kernel": "hex", "numbers": "[count]"},
    "call": {
        "positional": "count",
        "keywords": "[text]",
        "device": "count?",
        "before": "[step]",
        "inputs": "[input]",
        "outputs": "[view]",
        "after": "[step]",
        "returns": "count",
        "output_names": "[text]",
        "size_names": "[size_name]",
    },
    "input": {"value": "count", "window": "int?"},
    "view": {"shape": "[size]", "strides": "[size]"},
    "extent": {"value": "count", "start": "size", "end": "size"},
    "size_name": {"name": "text", "size": "size"},
}

_CONTROL = {
    "inner": "body",
    "initial": "[node]",
    "parameters": "[node]",
    "results": "[node]",
    "effects": "[node]",
}
PRIMITIVES: dict[str, Fields] = {
    "input": {"buffer": "buffer"},
    "full": {"value": "number?", "shape": "[size]", "dtype": "dtype"},
    "iota": {"formula": "map"},
    "elementwise": {"operator": "operator", "inputs": "[node]", "to": "dtype?"},
    "view": {"source": "node", "map": "map"},
    "gather": {"source": "node", "map": "map", "positions": "[node]"},
    "update": {"base": "node", "value": "node", "map": "map", "positions": "[node]", "reducer": "reducer?"},
    "checked": {"value": "node", "valid": "node", "error": "error", "message": "text"},
    "reduce": {"reducer": "reducer", "source": "node", "axes": "[count]"},
    "scan": {"reducer": "reducer", "source": "node", "axis": "count"},
    "sort": {"keys": "node", "count": "size"},
    "contract": {
        "left": "node",
        "right": "node",
        "left_labels": "[int]",
        "right_labels": "[int]",
        "labels": "[int]",
    },
    "read": {"source": "node", "variable": "size"},
    "require": {"valid": "node", "error": "error", "message": "text"},
    "carried": {"shape": "[size]", "dtype": "dtype"},
    "loop": {**_CONTROL, "variable": "size", "proceed": "count?", "independent": "bool"},
    "branch": {**_CONTROL, "condition": "node"},
    "result": {"control": "node", "position": "count", "shape": "[size]"},
    "collective": {
        "source": "node",
        "exchange": "exchange",
        "sent": "[size]",
        "received": "[size]",
        "length": "size",
    },
}

# Each of these steps gives the call's next value. `of` is the number of an earlier one.
GIVING: dict[str, Fields] = {
    "argument": {"position": "count", "name": "text"},
    "constant": {"value": "value"},
    "stored": {
        "name": "text",
        "data": "array",
        "shape": "[count]",
        "strides": "[int]",
        "written": "bool",
        "on_device": "bool",
    },
    "item": {"of": "count", "key": "value"},
    "attribute": {"of": "count", "name": "text"},
    "length": {"of": "count"},
    "keys": {"of": "count", "ordered": "bool"},
    "as_array": {"of": "count"},
    "plain_copy": {"of": "count"},
    "output": {"position": "count"},
    "tuple": {"items": "[count]"},
    "named_tuple": {"of": "count", "name": "text", "fields": "[text]"},
    "convert": {"of": "count", "to": "conversion"},
    "like": {"of": "count", "example": "count?"},
}
# These check a value, read a size from it, or act on it.
OTHER: dict[str, Fields] = {
    "is_a": {"of": "count", "type": "class"},
    "is_scalar": {"of": "count", "dtype": "dtype"},
    "is_named": {"of": "count", "name": "text", "like": "class"},
    "equals": {"of": "count", "value": "value"},
    "equals_size": {"of": "count", "size": "size"},
    "equals_array": {"of": "count", "data": "array"},
    "has_key": {"of": "count", "key": "value", "present": "bool"},
    "lacks_attribute": {"of": "count", "name": "text"},
    "same": {"of": "count", "other": "count"},
    "different": {"of": "count", "others": "[count]"},
    "read_size": {"of": "count", "variable": "size", "axis": "count"},
    "read_stride": {"of": "count", "variable": "size", "axis": "count", "unit": "int"},
    "read_int": {"of": "count", "variable": "size"},
    "not_negative": {"size": "size"},
    "layout": {
        "of": "count",
        "dtype": "dtype",
        "swapped": "bool",
        "aligned": "bool",
        "written": "bool",
        "shape": "[size]",
        "strides": "[size]",
    },
    "offset": {"of": "count", "other": "count", "bytes": "int"},
    "apart": {"extents": "[extent]"},
    "all_apart": {"count": "count", "extents": "[extent]"},
    "ranks": {"count": "count"},
    "copy_back": {"of": "count", "copy": "count"},
    "note_write": {"of": "count"},
}

# A record of one of these families has the field "kind", which says what its others are.
FAMILIES: dict[str, dict[str, Fields]] = {
    "formula": {
        "variable": {
            "name": "name",
            "rank": "count",
            "low": "int?",
            "extent": "size?",
            "multiple": "count",
            "hint": "size?",
            "from_data": "bool",
        },
        "sum": {"terms": "[term]"},
        "quotient": {"left": "size", "right": "size"},
        "minimum": {"left": "size", "right": "size"},
    },
    "node": {kind: {**fields, "body": "body?", "place": "place?"} for kind, fields in PRIMITIVES.items()},
    "step": GIVING | OTHER,
    "value": {
        "none": {},
        "ellipsis": {},
        "number": {"value": "number"},
        "text": {"value": "text"},
        "bytes": {"value": "hex"},
        "range": {"start": "int", "stop": "int", "step": "int"},
        "tuple": {"items": "[value]"},
        "frozenset": {"items": "[value]"},
        "scalar": {"dtype": "dtype", "bits": "hex"},
        "dtype": {"dtype": "dtype"},
        "scalar_type": {"dtype": "dtype"},
        "class": {"type": "class"},
    },
}
