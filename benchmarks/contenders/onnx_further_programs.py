"""The further programs as ONNX graphs: first as written, then as ONNX Runtime runs them faster."""

import math

import numpy as np
from onnx import TensorProto
from onnxscript import opset23 as op
from onnxscript import script

from benchmarks.contenders.onnx_field_programs import constant
from benchmarks.further_programs import DECIMATION, RATE, VOLATILITY

# A literal would be rounded to float32.
CDF = constant([0.2316419, 0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429], np.float64)
MARKET = constant([VOLATILITY, RATE + VOLATILITY**2 / 2, -RATE], np.float64)
DENSITY = constant(1 / math.sqrt(2 * math.pi), np.float64)
TAU = 2 * math.pi


@script()
def normal_cdf(d):
    c = op.Constant(value=CDF)
    k = op.Reciprocal(op.Abs(d) * c[0] + 1.0)
    series = k * (c[1] + k * (c[2] + k * (c[3] + k * (c[4] + k * c[5]))))
    tail = op.Exp(d * d * -0.5) * series * op.Constant(value=DENSITY)
    return op.Where(d > 0.0, 1.0 - tail, tail)


@script()
def option_prices(spot, strike, years):
    market = op.Constant(value=MARKET)
    spread = op.Sqrt(years) * market[0]
    d = (op.Log(spot / strike) + years * market[1]) / spread
    discounted = strike * op.Exp(years * market[2])
    call = spot * normal_cdf(d) - discounted * normal_cdf(d - spread)
    return call, call - spot + discounted


@script()
def decimate(samples, taps):
    sound = op.Unsqueeze(op.Cast(samples, to=TensorProto.FLOAT), [1])
    return op.Squeeze(op.Conv(sound, op.Unsqueeze(taps / 32768.0, [0, 1]), strides=[DECIMATION]), [1])


def shortest_paths(n):
    @script()
    def shortest_paths(distance):
        for k in range(n):
            at = op.Unsqueeze(k, [0])
            distance = op.Min(distance, op.Gather(distance, at, axis=1) + op.Gather(distance, at))
        return distance

    return shortest_paths


@script()
def skin_vertices(vertices, bones, joints, shares):
    blended = op.MatMul(op.Unsqueeze(shares, [1]), op.Gather(op.Flatten(bones), joints))
    points = op.Unsqueeze(op.Pad(vertices, [0, 0, 0, 1], 1.0), [2])
    return op.Squeeze(op.MatMul(op.Reshape(blended, [-1, 3, 4]), points), [2])


@script()
def shares_and_evidence(scores):
    shares = op.Softmax(scores)
    evidence = op.ReduceMax(scores, [1]) - op.Log(op.ReduceMax(shares, [1]))
    return shares, op.ReduceMean(evidence, keepdims=0)


@script()
def responsibilities(points, means, variances, priors):
    offsets = op.Unsqueeze(points, [1]) - means
    squares = op.ReduceSum(offsets * offsets / variances, [2], keepdims=0)
    own = op.Log(priors) - op.ReduceSum(op.Log(variances * TAU), [1], keepdims=0) * 0.5
    shares, evidence = shares_and_evidence(own - squares * 0.5)
    return shares, evidence


@script()
def responsibilities_by_products(points, means, variances, priors):
    terms = means * means / variances + op.Log(variances * TAU)
    own = op.Log(priors) - op.ReduceSum(terms, [1], keepdims=0) * 0.5
    factors = op.Concat(means / variances, -0.5 / variances, axis=1)
    scores = op.Gemm(op.Concat(points, points * points, axis=1), factors, own, transB=1)
    shares, evidence = shares_and_evidence(scores)
    return shares, evidence


FORMULATIONS = {
    "option_prices": [option_prices],
    "decimate": [decimate],
    "shortest_paths": [shortest_paths],
    "skin_vertices": [skin_vertices],
    "responsibilities": [responsibilities, responsibilities_by_products],
}
