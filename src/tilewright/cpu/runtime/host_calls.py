"""Both sides of a control program's calls into Python, which start and finish its collectives.

A call passes the address of some words on its own stack, so that address also tells calls apart.
"""

import ctypes
from collections import defaultdict
from collections.abc import Sequence

from tilewright.cpu import services
from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.llvm.builder import POINTER, Value
from tilewright.ir.collectives import Start, Transfer
from tilewright.ir.dtypes import I32, I64
from tilewright.transport.flights import Flights

# The words are a transfer's number, the addresses of its source and its target, and then its counts.
_HEAD = 3
_ABANDON = -1


class Host:
    """What the control program calls."""

    def __init__(self, transfers: Sequence[Transfer]) -> None:
        self._transfers = transfers
        self._calls: defaultdict[int, Flights] = defaultdict(Flights)

    def __call__(self, address: int) -> None:
        flights, number = self._calls[address], ctypes.c_int64.from_address(address).value
        if number == _ABANDON:
            flights.abandon()
        elif isinstance(transfer := self._transfers[number], Start):
            _, source, target, *counts = (ctypes.c_int64 * (_HEAD + len(transfer.counts))).from_address(
                address
            )
            transfer.begin(flights, counts, source, target)
        else:
            flights.finish(transfer.target)
        if not flights:
            del self._calls[address]


class HostCalls:
    """Writes the calls of `host`, which points to a `Host` for these transfers."""

    def __init__(self, transfers: Sequence[Transfer], host: Value) -> None:
        self._code, self._host = host.code, host
        self._numbers = {transfer: number for number, transfer in enumerate(transfers)}
        self._words = self._code.stack(I64, _HEAD + max(len(transfer.counts) for transfer in transfers))

    def write(self, transfer: Transfer, scope: Scope) -> None:
        code, context = self._code, scope.context
        addresses = map(context.pointer, (transfer.source, transfer.target))
        words = [code.constant(self._numbers[transfer]), *addresses, *map(scope.integer, transfer.counts)]
        for place, word in enumerate(words):
            self._words.at(place, I64).store(word)
        state = code.call("PyGILState_Ensure", I32)
        has_raised = self._call()
        code.call("PyGILState_Release", None, state)
        context.fail_if(has_raised, services.INTERRUPTED)

    def abandon(self) -> None:
        """Waits for whatever a failed call has in flight. An exception that is set stays so."""
        code, room = self._code, self._code.stack(POINTER, 3)
        exception = [room.at(part, POINTER) for part in range(3)]
        self._words.store(code.constant(_ABANDON))
        state = code.call("PyGILState_Ensure", I32)
        code.call("PyErr_Fetch", None, *exception)
        self._call()
        code.call("PyErr_Restore", None, *(part.load(POINTER) for part in exception))
        code.call("PyGILState_Release", None, state)

    def _call(self) -> Value:
        code = self._code
        address, result = code.call("PyLong_FromVoidPtr", POINTER, self._words), code.variable(0)
        with code.when(address.ne(0)):
            result.value = code.call("PyObject_CallOneArg", POINTER, self._host, address).to(I64)
        for reference in (address, result.value.to(POINTER)):
            code.call("Py_DecRef", None, reference)
        return result.value.eq(0)
