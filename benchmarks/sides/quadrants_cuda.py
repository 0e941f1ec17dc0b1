"""Quadrants on CUDA."""

from functools import partial

from benchmarks.sides.quadrants_kernels import PEER, start_on

start = partial(start_on, "cuda")
throughput, measure_launch = PEER.throughput, PEER.measure_launch
