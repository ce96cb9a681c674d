"""A float32 matrix product, compiled by numba for this CPU's vector registers.

torch's own product (MKL) runs at half speed on AMD's AVX-512, and oneDNN is slower than MKL under
AVX2. This one follows Goto and van de Geijn (2008): a panel of the right matrix is copied into
contiguous memory, and each tile of the result is summed in registers, always in the same order. The
three innermost functions are written in LLVM IR, and take addresses and byte strides.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target

from rollbench.core.compiled import compiled
from rollbench.core.data.spaces import Floats

_, _CPU, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_INSTRUCTIONS = next(
    (name for name in ("avx512f", "avx2", "neon") if f"+{name}" in _FEATURES.split(",")), _CPU
)  # the widest vector instructions that numba targets; numba keeps a cache for each CPU type
KERNEL = f"compiled for {_INSTRUCTIONS}"

# A tile fills 24 of the 32 registers of AVX-512 or NEON, or 12 of the 16 of AVX2.
_ROWS, _COLUMNS, _SQUARE = (6, 64, 16) if _INSTRUCTIONS == "avx512f" else (6, 16, 8)
_DEPTH = 256  # the number of rows in a panel
_LINE = 4 * _COLUMNS  # the number of bytes in one row of a panel

_INT, _INT32, _FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, _COLUMNS)
_intrinsic: Callable[..., Any] = extending.intrinsic  # callers omit an intrinsic's first parameter
_MATRIX = types.Array(types.float32, 2, "A")


def _at(code: Any, kind: Any, address: Any, index: Any = 0, stride: Any = 0) -> Any:
    index, stride = (_INT(x) if isinstance(x, int) else x for x in (index, stride))
    return code.inttoptr(code.add(address, code.mul(index, stride)), kind.as_pointer())


@_intrinsic
def _tile(typing, a, a_row, a_column, rows, b, b_row, depth, out, out_row, add):  # type: ignore[no-untyped-def]
    """Multiply `a`, `[rows, depth]`, by `b`, `[depth, _COLUMNS]`, in vector registers.

    The product is added to `out` if `add` is non-zero, and otherwise overwrites it.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        a, a_row, a_column, rows, b, b_row, depth, out, out_row, add = arguments
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fma = cgutils.get_or_insert_function(code.module, kind, f"llvm.fmuladd.v{_COLUMNS}f32")
        # If there are fewer than _ROWS rows, the extra ones reread row 0 and are not stored.
        real = [code.icmp_signed("<", _INT(row), rows) for row in range(_ROWS)]
        starts = [
            code.add(a, code.select(real[row], code.mul(_INT(row), a_row), _INT(0)))
            for row in range(_ROWS)
        ]
        sums = [cgutils.alloca_once_value(code, _VECTOR(None)) for _ in starts]
        with cgutils.for_range(code, depth) as loop:
            line = code.load(_at(code, _VECTOR, b, loop.index, b_row), align=4)
            for start, total in zip(starts, sums, strict=True):
                number = code.load(_at(code, _FLOAT, start, loop.index, a_column))
                first = code.insert_element(_VECTOR(None), number, _INT32(0))
                factor = code.shuffle_vector(first, first, ir.VectorType(_INT32, _COLUMNS)(None))
                code.store(code.call(fma, [factor, line, code.load(total)]), total)
        for row, total in enumerate(sums):
            with code.if_then(real[row], likely=True):
                place = _at(code, _VECTOR, out, row, out_row)
                with code.if_then(code.icmp_signed("!=", add, _INT(0))):
                    code.store(code.fadd(code.load(total), code.load(place, align=4)), total)
                code.store(code.load(total), place, align=4)

    return types.void(*[types.int64] * 10), emit


@_intrinsic
def _copy_line(typing, source, target):  # type: ignore[no-untyped-def]
    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        source, target = (_at(code, _VECTOR, address) for address in arguments)
        code.store(code.load(source, align=4), target, align=4)

    return types.void(types.int64, types.int64), emit


@_intrinsic
def _transpose_square(typing, source, stride, target):  # type: ignore[no-untyped-def]
    """Copy a square block of a matrix into a panel, transposed.

    Interleaving the upper half of n rows with the lower half, log₂ n times, transposes them.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        source, stride, target = arguments
        kind, half = ir.VectorType(_FLOAT, _SQUARE), _SQUARE // 2
        rows = [code.load(_at(code, kind, source, i, stride), align=4) for i in range(_SQUARE)]
        orders = [
            ir.VectorType(_INT32, _SQUARE)([at + i // 2 + i % 2 * _SQUARE for i in range(_SQUARE)])
            for at in (0, half)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [code.shuffle_vector(*pair, order) for pair in pairs for order in orders]
        for i, row in enumerate(rows):
            code.store(row, _at(code, kind, target, i, _LINE), align=4)

    return types.void(*[types.int64] * 3), emit


@compiled(nogil=True)
def _pack(b: Floats, panel: Floats) -> None:
    """Copy `b` into a contiguous panel that is at least as large, padding each row with zeros."""
    depth, width = b.shape
    source, target, done = np.int64(b.ctypes.data), np.int64(panel.ctypes.data), 0
    row, column = b.strides
    if width == _COLUMNS and column == 4:
        done = depth
        for k in range(depth):
            _copy_line(source + k * row, target + k * _LINE)
    elif width == _COLUMNS and row == 4:
        done = depth - depth % _SQUARE
        for j in range(0, width, _SQUARE):
            for k in range(0, done, _SQUARE):
                _transpose_square(source + 4 * k + j * column, column, target + k * _LINE + 4 * j)
    for k in range(done, depth):
        for j in range(_COLUMNS):
            panel[k, j] = b[k, j] if j < width else 0


@compiled(types.void(_MATRIX, _MATRIX, _MATRIX, types.float32[:, ::1]), nogil=True)
def _multiply(a: Floats, b: Floats, out: Floats, scratch: Floats) -> None:
    (height, terms), columns = a.shape, b.shape[1]
    panel, edge = scratch[:_DEPTH], scratch[_DEPTH:]
    a_row, a_column = a.strides
    for k in range(0, terms, _DEPTH):
        depth = min(_DEPTH, terms - k)
        for j in range(0, columns, _COLUMNS):
            width = min(_COLUMNS, columns - j)
            part = b[k : k + depth, j : j + width]
            # `part` is read only once, so packing it would not save time.
            if height <= _ROWS and width == _COLUMNS and b.strides[1] == 4:
                right, b_row = np.int64(part.ctypes.data), b.strides[0]
            else:
                _pack(part, panel)
                right, b_row = np.int64(panel.ctypes.data), _LINE
            for i in range(0, height, _ROWS):
                rows = min(_ROWS, height - i)
                left = np.int64(a.ctypes.data) + i * a_row + k * a_column
                if width == _COLUMNS:
                    place = np.int64(out.ctypes.data) + i * out.strides[0] + 4 * j
                    _tile(
                        left, a_row, a_column, rows, right, b_row, depth, place, out.strides[0], k
                    )
                    continue
                place = np.int64(edge.ctypes.data)
                _tile(left, a_row, a_column, rows, right, b_row, depth, place, _LINE, 0)
                for r in range(rows):
                    for c in range(width):
                        out[i + r, j + c] = edge[r, c] + (out[i + r, j + c] if k else 0)


@compiled(types.void(_MATRIX, _MATRIX, _MATRIX), nogil=True)
def matmul(a: Floats, b: Floats, out: Floats) -> None:
    """Compute out = a @ b. The inner dimension must be at least 1.

    `a` and `b` may have any strides, but each row of `out` must be contiguous.
    """
    if a.shape[1] != b.shape[0] or out.shape != (a.shape[0], b.shape[1]):
        raise ValueError("the shapes of a matrix product do not agree")
    if out.shape[1] > 1 and out.strides[1] != 4:
        raise ValueError("the rows of a matrix product must be contiguous")
    size = (_DEPTH + _ROWS) * _COLUMNS
    memory = np.empty(size + 16, np.float32)
    # Align to a cache line, because a load that spans two lines costs double.
    start = -np.int64(memory.ctypes.data) % 64 // 4
    scratch = memory[start : start + size].reshape(-1, _COLUMNS)
    height, width = out.shape
    if 2 * width <= _COLUMNS <= height:  # tiles would be mostly empty, so compute the transpose
        turned = np.empty((width, height), np.float32)
        _multiply(b.T, a.T, turned, scratch)
        for j in range(width):
            for i in range(height):
                out[i, j] = turned[j, i]
    else:
        _multiply(a, b, out, scratch)
