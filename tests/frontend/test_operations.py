"""Every family of operations, against NumPy."""

# ruff: noqa: E501

from pathlib import Path

import pytest
from frontend.oracle import check, snippets

from tilewright.frontend import catalogue

ELEMENTWISE = """
    m + v, 2 - m, m * d, 1 / m, -m, +m, abs(m), m // 0.3, m % 0.3, divmod(i32, 4)
    i8 + 1, i8 * u8, i8 / 3, i32 // -2, i32 % -3, i32 << 2, i8 >> 1, ~u8, mask & (m > 0), mask ^ True, mask + mask
    m ** 2, m ** 3, m ** -1, m ** -2, m ** 0, abs(m) ** 0.5, abs(m) ** -0.5, abs(m) ** 1.7, 2 ** m, abs(m) ** v
    i32 ** 3, i32 ** abs(i32), 2 ** u8, mask ** 2, i8 ** 0.5
    i8 < 1000, -1000 >= i8, u8 == -1, u8 != 256, i32 > 2 ** 70, i8 <= u8, half == 0.1
    a, b = i32.astype(np.int64), i8.astype(np.uint64); a < b, a >= b, b > a, b <= a, a == b, b != a
    half * 0.1, half + m, brain * 2.5, brain + half, brain * i8, np.exp(half), np.sqrt(u8)
    np.add(i8, i8, dtype=np.int32), np.multiply(d, d, dtype=np.float32), np.add(m, 1, dtype=int, casting='unsafe')
    np.add(m, v, out=d), np.exp(v, m), np.multiply(i32, 2, out=i32, where=mask)
    np.divide(m, i32, out=np.zeros_like(d), where=i32 != 0), np.divmod(i32, 3, out=(i32, None))
    np.subtract.outer(v, m), np.multiply.outer(rows, [1, 2])
    m + [1, 2, 3, 4, 5], np.float64(2) * m, np.linspace(0, 1, 5) * m, np.maximum(m, [v, v, v, -v])
    m * scalar, scalar + 1, point * 2, scalar * point, -scalar, scalar ** 2, round(scalar, 1)
    special.erf(m), special.erfc(d), special.expit(m), special.ndtr(m), special.log_expit(m * 50)
    p = special.expit(d); special.logit(p), special.entr(p - 0.2), special.xlogy(i32, p), special.xlog1py(i32, p)
    special.huber(0.5, m), special.exp10(m), special.softmax(m, -1), special.log_softmax(m, 0), special.logsumexp(m, 1)
    np.where(mask, m, 0), np.where(m > 0, 1, 0.5), np.where(i32, i8, u8), np.where(mask, half, -np.inf)
    np.select([m < -1, m < 0], [m, 2], default=-1), np.select([mask], [i8])
    np.clip(m, -1, 1), m.clip(min=0), m.clip(None, v), np.clip(i8, -1000, 5), np.clip(i32, 0.5, 3), np.clip(gaps, 0, 1)
    np.round(m), d.round(2), np.around(d * 100, -1), i32.round(), i8.round(-1), np.fix(m * 3)
    np.nan_to_num(gaps / i32), np.nan_to_num(gaps / 0, nan=1, posinf=2, neginf=-2), np.nan_to_num(gaps, copy=False)
    np.isclose(m, m + v * 1e-5), np.isclose(gaps, gaps, equal_nan=True), np.isclose(i32, 1, atol=1), np.bool_(np.allclose(m, d))
    np.array([np.array_equal(m, m), np.array_equal(m, v), np.array_equal(gaps, gaps, True)]), np.isposinf(m / 0), np.isneginf(m / 0)
    np.isin(i32, rows), np.isin(i32, [1, 2], invert=True), np.sinc(d), np.sinc(i32), np.polyval([1.0, 2, 3], d)
"""

REDUCTIONS = """
    x.sum(), x.sum(1), x.sum((0, -1), keepdims=True), x.sum(()), np.sum(x, axis=-1, dtype=np.float64), point.sum(0)
    i8.sum(0), u8.sum(), mask.sum(1), i8.sum(dtype=np.int8), i32.prod(1), half.sum(0), m.sum(0, dtype=int)
    m.sum(1, initial=2, where=mask), m.max(0, initial=0, where=mask), m.prod(where=v > 0), np.sum(x, 0, out=d)
    x.max(), x.min((1, 2)), np.amax(i8, 0), gaps.max(1), mask.min(0), np.ptp(x, 1), u8.min(keepdims=True)
    mask.any(), mask.all(0), np.any(i32, 1), m.all(), np.count_nonzero(i32), np.count_nonzero(mask, 0, keepdims=True)
    x.mean(), x.mean((0, 2)), i8.mean(0), half.mean(1), brain.mean(0), mask.mean(), m.mean(1, np.float64), m.mean(0, where=mask)
    x.var(), x.std(1, ddof=1), i32.var(0, keepdims=True), half.var(1), m.std(1, where=mask), np.var(m, 1, correction=1)
    np.var(m, 1, mean=m.mean(1, keepdims=True)), v.var(ddof=7), (half[0, 0] + np.zeros(70000, np.float16)).mean()
    np.average(m), np.average(m, 1, abs(v)), np.average(i32, weights=u8, returned=True), np.average(x, (2, 1), abs(m.T))
    np.nansum(gaps, 0), np.nanprod(gaps), np.nanmax(gaps, 1), np.nanmin(gaps[0, 1:2]), np.nanmean(gaps, 1), np.nanmax(i8)
    np.nanvar(gaps, 0), np.nanstd(gaps, ddof=1), np.nanargmax(gaps, 1), np.nanargmin(gaps), np.nancumsum(gaps, 1)
    np.nanvar(gaps[:2], 0, ddof=1), np.nanstd(gaps, 1, ddof=4), np.nancumprod(gaps)
    x.argmax(), x.argmin(1), np.argmax(x, -1, keepdims=True), gaps.argmin(1), mask.argmax(0), i32.argmax(keepdims=True)
    x.cumsum(), x.cumsum(1), i8.cumprod(0), mask.cumsum(-1), np.cumsum(m, 0, np.float64), np.cumulative_sum(v, include_initial=True)
    np.diff(x), np.diff(x, 2, 1), np.diff(mask), np.diff(u8, axis=0), np.diff(m, prepend=0, append=m[:, :2])
    np.add.reduce(m), np.maximum.reduce(x, (0, 1)), np.bitwise_xor.reduce(i8, None), np.logical_xor.reduce(mask, 1)
    np.logaddexp.reduce(m, 1), np.fmax.reduce(gaps), np.bitwise_and.reduce(u8, 1), np.logical_and.reduce(m)
    np.maximum.accumulate(m, 1), np.multiply.accumulate(m), np.logical_or.accumulate(mask), np.add.accumulate(m, out=d)
    np.sum(m, keepdims=np._NoValue), np.power(2, i32, out=i32, where=i32 > 0)
    nothing.sum(0), nothing.prod(), nothing.max(1), nothing.mean(0), nothing.any(), nothing.cumsum(0), nothing.min(initial=3)
    np.mean([m, d], axis=0), np.sum([m.min(), v.max(), 1]), np.max((m, -m), 0), np.maximum.reduce([m, d, -m]), np.exp([v[0], v[1]])
    np.cov(m), np.cov(v), np.cov(m, d, rowvar=False, ddof=0), np.corrcoef(i8), np.corrcoef(v, rows)
"""

PRODUCTS = """
    m @ w, x @ w, m @ v, v @ w, v @ v, x @ x.mT, x[:, None] @ x.mT, x[:1] @ x.mT, v @ x.mT
    i8 @ i8.T, mask @ mask.T, half @ half.T, brain @ brain.T, d @ w, np.matmul(i8, i8.T, dtype=np.int32)
    nothing @ w, nothing.T @ nothing, m[:, :1] @ w[:1], np.matmul(d, sq, out=m)
    m @= sq
    np.dot(m, w), m.dot(v), np.dot(x, x.mT), np.dot(2, m), np.vdot(m, d), np.inner(x, m), np.outer(m, v), np.kron(m, v)
    np.tensordot(x, m), np.tensordot(x, w, 1), np.tensordot(x, x, ([0, 2], [0, 2])), np.tensordot(v, v, 0)
    np.vecdot(x, v), np.vecdot(m, d, axis=0), np.linalg.vecdot(m, m), np.linalg.matmul(m, w), np.cross(m[:, :3], v[:3])
    np.einsum('ij,jk', m, w), np.einsum('bij,bkj->bki', x, x), np.einsum('...j,j->...', x, v), np.einsum('ij,ij->', m, d)
    np.einsum('ii', sq), np.einsum('ii->i', sq), np.einsum('ijk->kj', x), np.einsum('i,j', v, v), np.einsum('ji', m)
    np.einsum('ij,jk,kl,l', m, sq, sq, v, optimize=True), np.einsum('bij,kl->bl', x, w), np.einsum(',ij', scalar, m)
    np.einsum('ij,jk', m[:, :1], w), np.einsum('...i,...i', x[:, :1], m), np.einsum(m, [0, 1], w, [1, 2], [2, 0])
    np.einsum('ij,kj', i8, i8, dtype=np.int32), np.einsum('aB,Ba->a', m, m.T), np.linalg.multi_dot([v, sq, sq, w])
    [np.linalg.matrix_power(sq / 2, n) for n in (0, 2, 5)], np.trapezoid(m), np.trapezoid(m, v), np.trapezoid(m, d, axis=0)
    np.trace(sq), x.trace(1, 1, 2), np.trace(i8, -1), np.linalg.trace(x), x.diagonal(-1, 2, 0), np.diag(m, 7), np.diag(v, -2)
    [np.linalg.norm(m, order, 1) for order in (None, 0, 1, 2, 3, -1, np.inf, -np.inf)]
    [np.linalg.norm(x, order, (2, 0), keepdims=True) for order in ('fro', 1, -1, np.inf, -np.inf)]
    np.linalg.norm(x), np.linalg.norm(i8), np.linalg.vector_norm(x, axis=(0, 1), ord=1), np.linalg.matrix_norm(x)
    [(np.convolve(v, m[0, :k], mode), np.correlate(m[0, :k], v, mode)) for mode in ('full', 'same', 'valid') for k in (2, 3)]
"""

SHAPES = """
    x.reshape(-1, 6), x.reshape((5, 12), order='F'), x.T.reshape(10, 6), x[:, 1:3].reshape(5, -1), nothing.reshape(5, 0, 2)
    x.ravel(), x.T.ravel('K'), fortran.ravel('A'), x.flatten('F'), x[::-1].ravel('K'), scalar.reshape(1, 1), v[:1].reshape(())
    x.transpose(1, 0, 2), x.transpose((2, 0, 1)), np.transpose(x), x.swapaxes(0, -1), np.moveaxis(x, [0, 1], [-1, 0]), np.rollaxis(x, 2)
    x[:1, :, :1].squeeze(), np.squeeze(x[:1], 0), np.expand_dims(m, (0, -1)), np.atleast_1d(point), np.atleast_2d(v, m), np.atleast_3d(v)
    np.flip(x), np.flip(x, (0, 2)), np.fliplr(m), np.flipud(m), [np.rot90(x, k, (2, 1)) for k in range(4)]
    np.roll(x, 7), np.roll(m, -2, 1), np.roll(x, (1, 2), (0, 2)), np.roll(m, 4, 0), np.roll(nothing, 1, 0)
    np.tile(v, 2), np.tile(v, (2, 3)), np.tile(x, (2, 1)), m.repeat(3), np.repeat(x, 2, 1), np.repeat(m, [1, 0, 3, 2], 0), np.tile(m, 0)
    np.broadcast_to(v, (2, 3, 5)), np.broadcast_arrays(columns, v), np.meshgrid(v, rows, m[0, :2]), np.meshgrid(v, rows, indexing='ij', sparse=True)
    window = np.lib.stride_tricks.sliding_window_view; window(v, 3), window(m, (2, 3)).sum((2, 3)), window(x, (2, 2), (2, 2))
    np.concatenate([m, d, nothing]), np.concatenate((i8, u8), -1), np.concatenate(x), np.concatenate([m, v], None), np.append(v, 1)
    np.stack([m, m * 2], -1), np.stack([v[0], v[1]]), np.stack([m, d], dtype=np.float32), np.concatenate([m[:2], m[2:]], out=d)
    np.hstack([v, 1]), np.hstack([m, m]), np.vstack([v, m]), np.dstack([m, m]), np.column_stack([v, w]), np.block([[m, columns], [v, 0]])
    np.split(m, 2), np.split(x, [1, 3, 9], -1), np.array_split(v, 3), np.hsplit(w, 3), np.vsplit(m, [-1]), np.dsplit(x, [2]), np.unstack(m, axis=1)
    np.pad(m, 1), np.pad(x, ((0, 0), (1, 2), (3, 0)), constant_values=-1), np.pad(m, (1, 2), constant_values=((1, 2), (3, 4))), np.pad(v, 1, constant_values=scalar)
    [np.pad(m, ((1, 2), (3, 0)), mode) for mode in ('edge', 'reflect', 'symmetric', 'wrap')]
    [np.pad(v[:k], (11, 13), mode) for mode in ('edge', 'reflect', 'symmetric', 'wrap') for k in (1, 4)]
    np.tril(x), np.triu(m, 1), np.tril(mask, -1), np.triu(v), np.diagflat(m[:2, :2]), np.delete(m, [0, 2], 1), np.delete(v, -1)
    [row * 2 for row in m], len(x), x.size, x.ndim, x.nbytes, x.T.strides, np.shape(x), np.size(x, 1), x.flags['C'], x.T.flags.c_contiguous
    isinstance(m, np.ndarray), np.isscalar(m[0, 0]), isinstance(m.sum(), np.float32), np.result_type(m, 1.0), m.real, m.imag, m.conj()
"""

INDEXING = """
    x[1], x[-1, 2], x[1, 2, 3], x[..., 1], x[None, :, None], x[::-1, 1::2, -2::-2], x[5:], x[1, 2, 3, ...], point[()], point[...]
    m[rows], m[:, rows], m[rows, rows], m[columns % 4, rows], m[[0, 1], [2, 3]], m[[]], m[range(2)], m[np.arange(4), columns[:, 0]]
    x[rows, :, rows], x[:, rows, rows], x[1, :, rows], x[:, 1, rows], x[None, rows, None, rows], x[..., rows, None], x[rows, ..., 0, 0]
    x[rows[0]], x[:, rows[1], ::2], x[rows[0], rows[1], rows[2]], x[rows[0], :, rows], m[np.array(1)], v[u8 % 5], m[m.argmax(0), np.arange(5)]
    m[[True, False, True, True]], m[:, np.arange(5) % 2 == 0], x[:, np.tri(4, 5, dtype=bool)], m[True], m[np.triu_indices(4)], m[np.ix_([0, 1], [2, 4])]
    np.take(m, rows), m.take(columns, 1), np.take(v, 2), np.take(v, i32, mode='wrap'), np.take(v, i32, mode='clip'), np.linspace(0, 1, 5)[rows]
    np.take_along_axis(m, columns, 1), np.take_along_axis(m, rows[None], 0), np.take_along_axis(m, rows, None), np.take_along_axis(m[:1], columns, -1)
    m[mask].sum(), np.mean(m[mask] ** 2), (m[mask] - d[mask]).std(), x[:, mask].sum(), (m[m > 0] > 1).any()
    x[0] = 1; x[1, :, ::2] = m[:, :3]; x[2, 0] = d[:1]; x[..., -1, -1] = [7, 8, 9]; i32[0] = 2.9; i8[1] = v * 9
    x[1:] = x[:-1]; m[...] = m[::-1, ::-1]; sq += sq.T; v[0], v[1] = v[1], v[0]
    m[rows] = sq; x[rows, :, rows] = 0; d[:, [0, 2]] *= 2; v[rows] += 1; x[rows[0], 1] -= v; i32[rows[1], rows[0]] = 5
    m[mask] = 0; d[d < 0] *= -2; x[:, mask] = scalar; i32[mask[:, 0]] = rows; half[mask[:, 1], 2] += 1; x[0, :, v > 0] = m[:, 0]
    out = np.empty_like(m); out[m >= 0] = 1 / (1 + np.exp(-m[m >= 0])); e = np.exp(m[~(m >= 0)]); out[~(m >= 0)] = e / (1 + e); out
    m[m > 0] = np.clip(m[m > 0], 0.5, 1); d[mask] = np.where(d[mask] > 0, i8[mask], d[mask].round(1)); sq[np.ix_(rows[:2], [1, 3])] = 0
    np.add.at(m, rows, sq); np.subtract.at(v, rows, 1); np.maximum.at(d, (rows, rows), v); np.multiply.at(i32, (slice(None), rows), 2)
    counts = np.zeros(5, np.int32); np.add.at(counts, u8 % 5, 1); np.add.at(counts, 0, 10); counts
    sq.T.flat[::6] += 1; sq[np.triu_indices_from(sq, 2)] = 0; i32[i32 >= 0] = 2 ** i32[i32 >= 0]; m.flat[7], sum(m.T.flat), np.unravel_index(x.argmax(), x.shape)
    np.put_along_axis(m, columns, 9, 1); np.put_along_axis(d, rows[None], v, 0); np.put(sq.T, rows[:3], v[:3]); np.putmask(i32, mask, i8)
    np.copyto(m, v); np.copyto(d, 0, where=mask); x[1].fill(3); np.fill_diagonal(sq, v); np.fill_diagonal(i32, 0)
"""

VIEWS_AND_WRITES = """
    y = m[1:3].T; y += 1; y[0] = 0; m *= 2; y
    y = x.reshape(12, 5)[::5]; y[...] = 0; x.ravel()[7:40:3] = 1; x.T.reshape(-1)[:9] = 2; x.flatten()[0] = 3
    y = m + 1; z = y.reshape(2, 10); z[0] = 0; t = y.T; y[3] = 5; y, z, t, y
    y = (m.T * 2).T; y.reshape(-1)[:3] = 0; z = m.T * 2; z.reshape(-1)[:3] = 0; y, z
    np.ascontiguousarray(m)[0] = 1; np.ascontiguousarray(m.T)[0] = 2; np.asarray(m)[1] = 3; np.array(m)[2] = 4; m.astype(np.float32, copy=False)[3] = 5
    first = v[0]; total = v.sum(); kept = total; v[0] = 9; total += 1; first, total, kept
    point += 1; alias = point[...]; alias *= 2; point
    row = m[rows[0]]; m += 1; row[1:] = 0; copied = m[np.array(1)]; copied[:] = 0; row
    a, b = np.split(m, [2], 1); a *= 2; b[...] = 0; np.einsum('ii->i', sq)[:] = 1; np.flip(v)[0] = 7; m.view()[0, 0] = 3
    half += m; i8 += i32; m *= d; u8 //= 3; mask |= m > 0; d **= 2; nothing += 1
    out = np.zeros((4, 5), np.float32); part = out[1:]; out += m; part *= 2; out[0, 0] = out[1].sum(); out
    table = np.linspace(0, 1, 5); table *= v; kept = np.array([1.0, 2.0]); kept[0] = v[0]; table, kept
"""

CONSTRUCTORS = """
    np.zeros((2, 3)), np.ones(4, np.int8), np.full((2, 2), 7), np.full(3, scalar), np.full((2, 5), v, np.float64), np.zeros(()), np.empty((0, 2))
    np.zeros_like(m), np.ones_like(i8, float), np.full_like(i32, 2.7), np.zeros_like(m, shape=3), np.empty_like(x).shape, np.full(2, 0.1, np.float16).astype(float)
    np.arange(5), np.arange(2, 11, 3, np.int8), np.arange(5, 0, -2.0), np.arange(0, 1, 0.3), np.arange(3, 1), np.arange(stop=2), np.arange(4, dtype=bfloat16)
    np.eye(3), np.eye(2, 4, 1, int), np.identity(2, bool), np.tri(3, 4, -1), np.linspace(0, 1, 4), np.indices((2, 3)), np.hanning(5) * v
    np.array([[v[0], 1], [2, v[1]]]), np.array([v, v], np.int32), np.array(m, ndmin=3), np.asarray(scalar), np.asarray([1, 2]), np.copy(m)
    m.astype(np.float16), (m * 9).astype(np.int8), m.astype(bool), i8.astype(np.uint64), d.astype(bfloat16), np.astype(u8, float), scalar.astype(int)
    np.float32(d), np.int32(m[0, 0] * 9), np.float16(0.1), np.float32([1, 2]) * v[0], m.dtype == np.float32, np.float32 == d.dtype, m.dtype.type(2) * m
    np.issubdtype(m.dtype, np.float32), m.dtype in (np.float16, np.float32), np.finfo(np.float32).eps * m, np.iinfo(np.int8).max, isinstance(scalar, np.float32 | np.float64)
    x.reshape(int(np.prod(np.array(x.shape)))), np.split(v, np.cumsum([2, 1])), [m[k] for k in np.arange(3)], 1 if np.arange(3)[1] else 2
    np.sort(np.array([3, 1, 2])) * v[0], np.zeros(np.array([1, 2])), np.arange(4).tolist(), v[: np.arange(4).sum() - 3], np.arange(3).argsort()
    np.linspace(m.min(), m.max(), 7), np.linspace(0, v, 3, endpoint=False), np.linspace(0, number, 4), np.linspace(np.array(1), 2, 3)
    np.random.default_rng(1).normal(size=5) + v
"""

PYTHON_FLOATS = """
    half * number, i8 * number, m + (1 - number) / 2, number ** 2 * m, m * number ** -0.5, 2 ** number * m, m < number, half * -abs(number)
    number * 2, number // 0.5, 2 % number, number * scalar, np.sqrt(number), np.float32(number), np.array([number, 1]), np.float64(2) * number
    np.where(mask, half, number), m.clip(-number, number), np.full(2, number), np.full_like(m, number), np.maximum(number, m), m ** number
    m * math.sqrt(number), int(number * 4), m if number > 0 else v, np.arange(0, 2, number), round(number, 1), isinstance(number, float), max(number, 1)
    m[0] = number; m[mask] *= number; i32[0] = number * 4
"""

TABLES = (ELEMENTWISE, REDUCTIONS, PRODUCTS, SHAPES, INDEXING, VIEWS_AND_WRITES, CONSTRUCTORS, PYTHON_FLOATS)


@pytest.mark.parametrize(
    "snippet", [line for table in TABLES for line in snippets(table)], ids=lambda line: line[:50]
)
def test_equals_numpy(snippet):
    check(snippet)


def test_the_table_of_operations_is_current():
    page = Path(__file__).parents[2] / "docs" / "operations.md"
    assert page.read_text() == catalogue.page(), (
        "run: python -m tilewright.frontend.catalogue > docs/operations.md"
    )
