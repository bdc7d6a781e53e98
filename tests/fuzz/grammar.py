"""The lines that array programs are made of.

`{a|b}` is one of its choices. `$name` and `$name(...)` are attributes of `lines.Line`. Within a line, equal
spellings have one value, so a digit at the end of a name asks for another.
"""

_MASK = "np.arange($x.shape[-2])[:, None] {>=|<|<=|==} np.arange($x.shape[-1]) + {0|0|3|-5}"
_WEIGHTS = "np.exp((s := {$x|$x * 0.25|np.where(" + _MASK + ", $x, -np.inf)}) - s.max(-1, keepdims=True))"
_MASKED_SUM = "$x - np.where(" + _MASK + ", $x, 0).sum({-1|-1|-2}, keepdims=True)"
_ALONG = "$axes, keepdims={True|False}"
_STORE = "{=|=|+=|-=|*=}"
_BORDER = "{'edge'|'edge'|'wrap'|'wrap'|'reflect'|'symmetric'|'constant'|constant_values=2}"
_SHIFT = "{1|1|-1|-1|2|-3|8|-9}"
_NEIGHBOURS = "$x[$inner] {+|-|*} $x[$beside] {+|-} $x[$beside2]{| + $x[$beside3]}"

# Whole numbers stay whole, and small errors stay small.
SMOOTH = {
    "arithmetic": [
        "$x {+|-|*} $like",
        "$x {+|-|*} $like",
        "$x * $like + {1|2|$number}",
        "{-|2 * |1 - |$number * }$x",
        "np.{maximum|minimum|fmax|fmin}($x, {$like|0})",
        "np.{abs|square|positive}($x)",
        "np.clip($x, {-1|0|None}, {1|2|$like})",
        "$x + np.arange($x.shape[-1], dtype=np.int8) % 3",
        "np.where($like > 0, $x, {0|$like2|-$x})",
        "np.{add|multiply|subtract}.outer($x, $new(n))",
    ],
    "reductions": [
        "$x - $x.{max|min|sum}($axis, keepdims=True)",
        "$x.{sum|sum|max|min}(" + _ALONG + ")",
        "($x * $like).sum(" + _ALONG + ")",
        "$x.{sum|max|min}($axes, initial={0|1}, where=$like > 0)",
        "np.{nansum|nanmax|nanmin|ptp}($x, $axes)",
        "np.{add|add|maximum|minimum}.accumulate($x, $axis)",
        "np.{diff|cumsum}($x, axis=$axis)",
        "np.trace($x, {0|1|-1})",
        _MASKED_SUM,
    ],
    "views": [
        "$x[$slices]",
        "$x[$slices]",
        "$x.transpose($permutation)",
        "$x.{T|mT|ravel()|flatten()|copy()|diagonal()|diagonal(1, -1, -2)}",
        "$x.reshape({-1|-1, $n|$n, -1|2, -1, 4|-1, $x.shape[-1]|len($x), -1}{||, order='F'})",
        "np.{flip|expand_dims}($x, $axis)",
        "np.broadcast_to($x, ({2|3}, *$x.shape))",
        "np.array_split($x, {2|3}, $axis)[{0|1|-1}]",
        "np.lib.stride_tricks.sliding_window_view($x, {2|3}, $axis)",
        "$x[{|..., }{$integer :|: $integer|$integer : $integer + 3|$integer}]",
    ],
    "joins": [
        "np.concatenate([$x, {$x|-$x|$like}{||, $like2}], $axis)",
        "np.stack([$x, {$like|$x * 2}], {0|-1|$axis})",
        "np.pad($x, {1|(0, 3)|(2, 1)}, '{constant|constant|edge|reflect|symmetric|wrap}')",
        "np.roll($x, {1|-3|$integer}, {$axis|None})",
        "np.repeat($x, {2|3}, $axis)",
        "np.tile($x, {2|(2, 1)})",
        "np.{tril|triu}($x, {0|1|-2})",
        "np.{zeros_like|ones_like}($x)",
    ],
    "copies": ["$x.copy()", "np.full_like($x, {0|2})"],
    "stencils": [
        _NEIGHBOURS,
        _NEIGHBOURS,
        _MASKED_SUM,
        f"np.roll($x, {_SHIFT}, $axis) {{+|-|*}} np.roll({{$x|$like}}, {_SHIFT}, -1){{| - $x}}",
        f"np.roll($x, ({_SHIFT}, {_SHIFT}), (0, -1)) {{+|-}} $x",
        f"(np.roll($x, {_SHIFT}, {{-1|$axis}}) * $x).{{sum|max|cumsum}}({{-1|0|None}})",
        f"np.pad($x, $widths, {_BORDER})",
        f"(p := np.pad($x, $margins, {_BORDER}))[$inner] {{+|-|*}} p[$beside] {{+|-}} p[$beside2]",
        f"(p := np.pad($x, $margins, {_BORDER}))[$inner] {{+|-|*}} p[$beside] {{+|-}} p[$beside2]",
        "np.lib.stride_tricks.sliding_window_view($x, {2|3|5}, $axis).{sum|max}(-1)",
        "np.lib.stride_tricks.sliding_window_view($x, ({2|3}, {3|5}), (0, -1)).{sum|min}((-2, -1))",
    ],
    "points": [
        "np.stack([$x, {$like|-$x}{||, $like2|, $x + 1, $like2}], -1).reshape({-1|*$x.shape[:-1], -1})",
        "{$x|($x * $like)}[..., : {2|3|4}].{sum|sum|max|min}(-1)",
        "$x[..., :3] @ $new(3, n)",
        "$new(n, 2) @ $x[..., :2, :]",
        "($x[..., None] * $new(3)).{sum|max}({-1|$axis})",
        "(($x[..., None, :] - $new(n, last)) ** 2).{sum|max}({-1|-1|-2})",
        "np.where(np.arange($x.shape[-1]) {<|==|>=} {1|2}, $x, $like)",
        "np.linalg.cross($x[..., :3], $new(*shape[:-1], 3))",
        "np.{maximum|minimum|add}.accumulate($x, 0) - {$x|$x.max(0)|$x.cumsum(0)}",
        "(np.{maximum|add}.accumulate($x, {0|-2}) - $x).{max|sum}({0|-2|-1})",
    ],
    "lookups": [
        "$new(entries)[$index(*shape)] {+|*} $x",
        "$new(entries, last)[$index(*shape[:-1])] {+|*} $x",
        "$new(entries, n)[$index(*shape[:2])]{|.sum(-2)}",
        "np.take($x, $index(n){| % $x.shape[$axis]}, $axis)",
        "$x[$index(n) % len($x){|, $index2(n)}]",
        "np.bincount($index(*shape).ravel() {% 9|& 15}{|, minlength=9|, minlength=16})",
        # NumPy's sums of no weights at all are integers.
        "np.bincount($index(*shape).ravel() % 9, $x.ravel(){|, 9}).astype(float)",
    ],
    "products": [
        "$x @ $new(last, n)",
        "$x @ $new(n, last).T",
        "$x @ $new(*shape[:-2], last, n)",
        "$new(n, shape[-2]) @ $x",
        "$x @ $x.mT",
        "$x @ $new(last)",
        "np.tensordot($x, $new(n, *shape[-2:]), ([-2, -1], [1, 2]))",
        "np.einsum('...ij,...kj->...{ik|ki|i|ikj}', $x, $new(*shape[:-2], n, last))",
        "np.vecdot($x, $like)",
        "np.{convolve|correlate}($x, $new(3), '{full|same|valid}')",
    ],
    "gathers": [
        "np.take($x, {$indices(length, n)|$indices(length, 2, 3)}, $axis)",
        "np.take_along_axis($x, $indices(last, *shape[:-1], 2), -1)",
        "$x[$indices(first, n){|, $indices2(shape[1], n)|, :, $indices2(shape[2], n)|, 1:}]",
        "np.sort($x, $axis){||[..., :2]|[..., -3:]}",
        "$x[$like > 0]",
        "$x[$new(first) > 0]",
        "np.repeat($x, $indices(3, length) % 3, $axis)",
    ],
    "images": [
        "layers.convolution($x, $new(n, shape[1], *window), {None|$new2(n)}, {1|2}, {0|1|$padding}, {1|2})",
        "layers.convolution($x, $new(shape[1], 1, *window), None, {1|2}, {0|1}, 1, $x.shape[1])",
        "layers.convolution($x, $new(6, half, *window), None, 1, {0|1}, 1, 2)",
        "$x + layers.convolution($x, $new(shape[1], shape[1], *threes), None, 1, 1)",
        "layers.transposed_convolution($x, $new(shape[1], n, *window), None, {1|2})",
        "layers.max_pool($x, $window, {1|2}, 0, 1, ceil_mode={True|False})",
        "np.moveaxis(np.moveaxis($x, 1, -1) @ $new(n, shape[1]).T, -1, 1)",
        "np.clip($x, {0|-6}, 6)",
    ],
}

# A small error in an operand could make a large one here.
DISCRETE = {
    "choices": [
        "np.where($x {>|==|<=} $like, $x, $like2)",
        "$x {>|>=|==|!=} {$like|0|$number}",
        "$x.{argmax|argmin}({$axis|$axis|None})",
        "($x > 0).{any|all|sum}($axes)",
        "np.{sign|isnan|isfinite|logical_not|nan_to_num}($x)",
        "np.{floor|ceil|rint|trunc}($x / {2|3|7})",
        "np.{logical_and|logical_or|logical_xor}($x, $like)",
        "np.sign($x).{prod|cumprod}($axis)",
    ],
    "integers": [
        "{$x|($x % 5)|np.abs($x)}.astype('$dtype')",
        "$x {//|%} {2|3|-3|7|$like|$integer}",
        "np.{fmod|gcd|bitwise_and|bitwise_or|bitwise_xor|left_shift|right_shift}($x, {$like|3})",
        "np.{invert|bitwise_count}($x)",
        "np.bitwise_{and|or|xor}.{reduce|accumulate}($x, $axis)",
        "$x ** {2|3}",
        "(($x % 5).astype('{int8|uint8|int16}').astype('int32') {|- 3}) @ $bytes(last, n).astype('int32')",
        "$x.sum($axes, dtype='$dtype')",
        "$x + np.arange($x.size).reshape($x.shape) {// 3|* 5|- 7} {%|//} {4|7|-3}",
    ],
    "searches": [
        "np.argsort({|-}$x, $axis, kind='stable'){||[..., :2]|[..., -3:]}",
        "np.searchsorted(np.sort($new(n)), $x, '{left|right}')",
        "np.{flatnonzero|argwhere|unique|count_nonzero}($x)",
        "np.bincount(np.abs($x).ravel().astype('int32') % 9{|, minlength=5})",
        "np.isin($x, $new(3))",
        "np.histogram($x, {4, (-2, 2)|5, (-2.5, 2.5)|[-2, 0, 1, 3]})[0]",
        "np.digitize($x, [-1, 0, 2], {True|False})",
        "np.{packbits($x > 0|unpackbits(($x % 5).astype('uint8')}, $axis)",
        "$new(length)[$x.{argmax|argmin}($axis){| - 1| + 1| // 2}]",
    ],
}

ROUNDING = {
    "functions": [
        "np.{tanh|sin|cos|arctan|arcsinh}($x * np.float32(0.1))",
        "np.{sqrt|log|log2|log1p|cbrt|reciprocal}(np.abs($x) + np.float32(1))",
        "np.{exp|exp2|expm1}(-np.abs($x * np.float32(0.5)))",
        "$x / {3|(1 + np.exp(-np.abs($x * 0.5)))|(np.abs($like) + 0.5)}",
        "np.{hypot|logaddexp}($x, $like)",
        "np.{gradient|median}($x, axis=$axis)",
        "np.interp($x, [-1, 0, 3], [2, -1, 5])",
        "(e := np.{tanh|sin}($x * np.float32(0.1)))[$inner] {+|*} e[$beside] - e[$beside2]",
    ],
    "norms": [
        "$x.{mean|var}(" + _ALONG + ")",
        "$x / (np.abs($x).sum($axis, keepdims=True) + 1)",
        "$x{|.sum()|.ravel()[0]} / (np.abs($like) + 1).ravel()[{0|-1|$integer}]",
        "($x - $x.mean($axis, keepdims=True)) / np.sqrt($x.var($axis, keepdims=True) + 1)",
        "$x / np.sqrt(($x * $x).mean(-1, keepdims=True) + 1) * $new(last)",
        "(e := " + _WEIGHTS + ") / e.sum(-1, keepdims=True)",
        "((e := " + _WEIGHTS + ") / e.sum(-1, keepdims=True)) @ $new(last, n)",
        "np.log(" + _WEIGHTS + ".sum(-1)) + s.max(-1)",
    ],
}

WRITES = [
    "$x[$slices] " + _STORE + " {$like_part|$like_part|1}",
    "$x {+=|-=|*=} {$like|$like|$x.T|$x.{max|min}($axis, keepdims=True)}",
    "$x[1:] " + _STORE + " $x[:-1]",
    "$x[..., :-1] " + _STORE + " $x[..., 1:]",
    "$x[...] = {$x[..., ::-1]|$x.T|$like|$x @ $new(last, last)|$x.cumsum($axis)}",
    "$x[$indices(first, n)] {=|+=} $fitting(n, *shape[1:])",
    "np.{add|maximum}.at($x, $indices(first, n), {np.array(1)|$fitting(n, *shape[1:])}.astype($x.dtype))",
    "$x[{$x|$like} > 0] " + _STORE + " 2",
    "np.{add|multiply|maximum}($x, $like, out={$x|$like2}{|, where=$like3 > 0})",
    "$x[$integer % len($x)] " + _STORE + " {$fitting(*shape[1:])|$x[$integer2 % len($x)]|$x[0] + 1}",
    "$x[..., $integer : $integer + 2] " + _STORE + " 2",
    "$x.sort($axis)",
    "np.fill_diagonal($x, 3)",
    "np.{add|add|minimum}.at($x, ($index(n) % len($x), {...|$index2(n)}), $x.dtype.type(2))",
    # NumPy reads past the end of a vector that it should broadcast to a matrix of indices.
    "np.add.at($x, $index(n, 3){| % len($x)}, $new(n, 3, *shape[1:]).astype($x.dtype))",
]

# Steps from `$k`, an integer array of any values, towards an index. Their limits are near `ENTRIES`.
INDEX_STEPS = [
    "($k {%|%|&|&|//|>>} {3|7|8|9|15})",
    "($k {+|-|*} {1|2|8})",
    "($k {+|-|*|%|&} ($keys {%|&} {3|7}))",
    "np.{minimum|maximum}($k, {0|7|8})",
    "np.clip($k, {0|0|-8|-9}, {7|8})",
    "np.where($keys > 0, $k, {0|7|8})",
    "$k.astype('{int8|uint8|int32|int64}')",
    "np.abs($k)",
]
ENTRIES = [7, 8, 8, 9, 16, 256]

# The first line of a block whose counter is `$i`, and a last line that passes on what the block made of `$y`.
HEADERS = [
    "for $i in range({6|5|0|len($y)|$y.shape[-1]|$integer + 3|7, 0, -2|$integer, 9, 3}):",
    "for $i in range(len($y)):",
    "for $i in $indices(4, 3):",
    "if {$integer > 0|$integer % 2|len($y) > 4|($y > 1).any()}:",
]
CARRIES = [
    "$y = {$x|($y + $x) % 5|np.maximum($y, $x)|$y + $x.max()}",
    "$y[$i % len($y)] {=|+=} {$x|$x[$i % len($x)]|$x.max()}",
    "$y[..., $i % $y.shape[-1]] {=|+=} {$x|$x.min()}",
]

# The same for a loop of time steps, where `$x` is usually a stencil of `$y`, and `$z` is a second state.
STEP_HEADERS = ["for $i in range({1|2|3|4|5|$integer|$integer + 2|1, 6, 2}):"]
STEP_WRITES = [f"$x[$inner] {_STORE} {_NEIGHBOURS}", f"$x[$inner] {_STORE} $like[$beside]"]
STEP_CARRIES = [
    "$y = {np.clip($x, -2, 2)|$x % 3|($x + $i) % 3}",
    "$y, $z = np.clip($x - $z, -2, 2), {$y|$y + 1|np.roll($z, 1, -1) - $y % 2}",
    "$y[{...|$inner}] {=|=|-=} np.clip($x{|[$inner]}, -2, 2)",
]
