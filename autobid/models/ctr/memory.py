"""The machine operations that numba lacks: reading at an address, counting bits, prefetching."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

_BYTE = ir.IntType(8)
_INT = ir.IntType(32)
_PAGE_BYTES = 4096


def _load(_context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.IntType(signature.return_type.bitwidth)
    return builder.load(
        builder.inttoptr(arguments[0], kind.as_pointer()), align=1, typ=kind
    )


def _count(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], ir.IntType(1)(0))


def _prefetch(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    pointer = _BYTE.as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])
    hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(
        hint, [builder.inttoptr(arguments[0], pointer), _INT(0), _INT(3), _INT(1)]
    )
    return context.get_dummy_value()


def _operation(signature: Any, generate: Callable[..., Any]) -> Any:
    return intrinsic(lambda _typing, _argument: (signature, generate))


byte_at = cast(Callable[[int], int], _operation(types.uint8(types.int64), _load))
int32_at = cast(Callable[[int], int], _operation(types.int32(types.int64), _load))
_word_at = cast(
    Callable[[int], np.uint64], _operation(types.uint64(types.int64), _load)
)
trailing_zeros = cast(
    Callable[[np.uint64], int], _operation(types.int64(types.uint64), _count)
)
prefetch = cast(Callable[[int], None], _operation(types.void(types.int64), _prefetch))


@njit(cache=True, nogil=True, forceinline=True)
def word_at(start: int, stop: int) -> np.uint64:
    """Up to eight bytes from `start` to `stop`, the first one lowest, with zeros above them."""
    length = min(stop - start, 8)
    if length <= 0:
        return np.uint64(0)
    spare = np.uint64(64 - 8 * length)
    # A load may take in bytes beside the text, but never from a page that the text does not touch.
    if start % _PAGE_BYTES > _PAGE_BYTES - 8:
        return _word_at(start + length - 8) >> spare
    return _word_at(start) << spare >> spare
