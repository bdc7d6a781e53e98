"""The loop programs as Numba's users write them: explicit loops, `prange`, and BLAS for large products."""

import numpy as np
from numba import prange
from numba.extending import register_jitable

F32 = np.float32
# fastmath assumes that nothing is infinite.
LOWEST = F32(-1e30)
TILE = 128
BATCH_PER_TASK = 32
STATES_PER_TASK = 256

helper = register_jitable(fastmath=True, error_model="numpy")


@helper
def sigmoid(x):
    return F32(1) / (F32(1) + np.exp(-x))


@helper
def tanh(x):
    """The C library's takes several times as long."""
    return F32(2) * sigmoid(x + x) - F32(1)


@helper
def attend(q, k, v, first_visible, top, total, acc):
    """One step of a streamed softmax. Row `i` sees the first `first_visible + i` keys."""
    scores = q @ k.T
    scale = F32(q.shape[1] ** -0.5)
    for i in range(len(q)):
        row, visible = scores[i], min(len(k), first_visible + i)
        new_top = top[i]
        for j in range(visible):
            new_top = max(new_top, row[j])
        fade = np.exp((top[i] - new_top) * scale)
        top[i], added = new_top, F32(0)
        for j in range(visible):
            row[j] = np.exp((row[j] - new_top) * scale)
            added += row[j]
        row[visible:] = 0
        total[i] = total[i] * fade + added
        for c in range(acc.shape[1]):
            acc[i, c] *= fade
    acc += scores @ v


@helper
def start_attending(q):
    return np.full(len(q), LOWEST), np.zeros(len(q), F32), np.zeros_like(q)


@helper
def finish_attending(total, acc, out):
    for i in range(len(acc)):
        for c in range(acc.shape[1]):
            out[i, c] = acc[i, c] / total[i] if total[i] else F32(0)


def flash_attention(q, k, v):
    out = np.empty_like(q)
    for h in prange(len(q)):
        for i in range(0, q.shape[1], TILE):
            rows = q[h, i : i + TILE]
            top, total, acc = start_attending(rows)
            for j in range(0, i + 1, TILE):
                attend(rows, k[h, j : j + TILE], v[h, j : j + TILE], i - j + 1, top, total, acc)
            finish_attending(total, acc, out[h, i : i + TILE])
    return out


def paged_attention(q, k_pages, v_pages, page_table, lengths):
    page = k_pages.shape[2]
    out = np.empty_like(q)
    for h in prange(q.shape[1]):
        for b in range(len(q)):
            top, total, acc = start_attending(q[b, h])
            for p in range((lengths[b] + page - 1) // page):
                where, valid = page_table[b, p], min(page, lengths[b] - p * page)
                attend(q[b, h], k_pages[where, h, :valid], v_pages[where, h, :valid], page, top, total, acc)
            finish_attending(total, acc, out[b, h])
    return out


@helper
def route(x, router):
    logits = x @ router.T
    chosen, gates = np.empty((len(x), 2), np.int64), np.empty((len(x), 2), F32)
    for token in range(len(x)):
        e = np.exp(logits[token] - logits[token].max())
        total = e.sum()
        for slot in range(2):
            chosen[token, slot] = best = e.argmax()
            gates[token, slot], e[best] = e[best] / total, -1
    return chosen, gates


@helper
def run_expert(x, w_up, w_down, tokens, slots, gates, parts):
    hidden = x[tokens] @ w_up.T
    for i in range(len(hidden)):
        for j in range(hidden.shape[1]):
            hidden[i, j] *= sigmoid(hidden[i, j])
    y = hidden @ w_down.T
    for i in range(len(y)):
        part, gate = parts[slots[i], tokens[i]], gates[tokens[i], slots[i]]
        for c in range(len(part)):
            part[c] = y[i, c] * gate


def mixture_of_experts(x, router, w_up, w_down):
    chosen, gates = route(x, router)
    parts = np.empty((2, *x.shape), F32)
    for expert in prange(len(router)):
        tokens, slots = np.nonzero(chosen == expert)
        if len(tokens):
            run_expert(x, w_up[expert], w_down[expert], tokens, slots, gates, parts)
    return parts[0] + parts[1]


@helper
def react(u, v, new_u, new_v, up, i, down, left, j, right):
    a, b = u[i, j], v[i, j]
    reaction = a * b * b
    around_u = u[up, j] + u[down, j] + u[i, left] + u[i, right] - F32(4) * a
    around_v = v[up, j] + v[down, j] + v[i, left] + v[i, right] - F32(4) * b
    new_u[i, j] = a + F32(0.16) * around_u - reaction + F32(0.035) * (F32(1) - a)
    new_v[i, j] = b + F32(0.08) * around_v + reaction - F32(0.1) * b


def gray_scott(u, v):
    height, width = u.shape
    us, vs = np.empty((2, height, width), F32), np.empty((2, height, width), F32)
    for step in range(8):
        new_u, new_v = us[step % 2], vs[step % 2]
        for row in prange(height):
            i = np.int64(row)
            up, down = (i - 1) % height, (i + 1) % height
            react(u, v, new_u, new_v, up, i, down, width - 1, 0, 1)
            for j in range(width - 2):
                react(u, v, new_u, new_v, up, i, down, j, j + 1, j + 2)
            react(u, v, new_u, new_v, up, i, down, width - 2, width - 1, 0)
        u, v = new_u, new_v
    return u, v


@helper
def add_scaled(total, tap, terms):
    for j in range(len(total)):
        total[j] += tap * terms[j]


@helper
def sharpen_row(plane, i, taps, out):
    (height, width), reach = plane.shape, len(taps) // 2
    line, blurred = np.zeros(width + 2 * reach, F32), np.zeros(width, F32)
    for k in range(len(taps)):
        reflected = height - 1 - abs(height - 1 - abs(i + k - reach))
        add_scaled(line[reach : reach + width], taps[k], plane[reflected])
    for k in range(reach):
        line[k], line[-1 - k] = line[2 * reach - k], line[-1 - 2 * reach + k]
    for k in range(len(taps)):
        add_scaled(blurred, taps[k], line[k:])
    for j in range(width):
        out[j] = plane[i, j] + F32(1.5) * (plane[i, j] - blurred[j])


def unsharp_mask(image, taps):
    out = np.empty_like(image)
    for plane in range(len(image)):
        for i in prange(image.shape[1]):
            sharpen_row(image[plane], np.int64(i), taps, out[plane, i])
    return out


@helper
def run_sequences(x, w_input, w_hidden, bias, out):
    (steps, batch, width), n = x.shape, w_hidden.shape[1]
    inputs = np.ascontiguousarray(x).reshape(-1, width) @ w_input.T
    h, c = np.zeros((batch, n), F32), np.zeros((batch, n), F32)
    for t in range(steps):
        gates = h @ w_hidden.T
        for b in range(batch):
            z = gates[b]
            for j in range(4 * n):
                z[j] += inputs[t * batch + b, j] + bias[j]
            for j in range(n):
                c[b, j] = sigmoid(z[n + j]) * c[b, j] + sigmoid(z[j]) * tanh(z[2 * n + j])
                out[t, b, j] = h[b, j] = sigmoid(z[3 * n + j]) * tanh(c[b, j])


def lstm(x, w_input, w_hidden, bias):
    steps, batch, _ = x.shape
    out = np.empty((steps, batch, w_hidden.shape[1]), F32)
    for task in prange(-(-batch // BATCH_PER_TASK)):
        start, stop = task * BATCH_PER_TASK, (task + 1) * BATCH_PER_TASK
        run_sequences(x[:, start:stop], w_input, w_hidden, bias, out[:, start:stop])
    return out


@helper
def advance(best, transitions, emission, new, start, stop):
    scores = new[start:stop]
    scores[:] = LOWEST
    for i in range(len(best)):
        score, row = best[i], transitions[i, start:stop]
        for j in range(len(scores)):
            scores[j] = max(scores[j], score + row[j])
    add_scaled(scores, F32(1), emission[start:stop])


def viterbi_scores(emissions, transitions):
    best, new = emissions[0].copy(), np.empty(len(transitions), F32)
    for t in range(1, len(emissions)):
        for task in prange(-(-len(best) // STATES_PER_TASK)):
            advance(
                best, transitions, emissions[t], new, task * STATES_PER_TASK, (task + 1) * STATES_PER_TASK
            )
        best, new = new, best
    return best


def sparse_matvec(values, columns, starts, x):
    y = np.empty(len(starts) - 1)
    for row in prange(len(y)):
        total = 0.0
        # Unsigned indices spare Numba's test for negative ones.
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[k] * x[np.uint32(columns[k])]
        y[row] = total
    return y


def shortest_paths(distance):
    distance = distance.copy()
    for k in range(len(distance)):
        onward = distance[k].copy()
        for i in prange(len(distance)):
            row = distance[i]
            first = row[k]
            for j in range(len(row)):
                row[j] = min(row[j], np.int32(first + onward[j]))
    return distance


FORMULATIONS = {
    program.__name__: [program]
    for program in (
        flash_attention,
        paged_attention,
        mixture_of_experts,
        gray_scott,
        unsharp_mask,
        lstm,
        viterbi_scores,
        sparse_matvec,
        shortest_paths,
    )
}
