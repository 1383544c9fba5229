# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Latency and bandwidth against the size of a message."""
import pathlib
import statistics
from typing import Callable

from contenders import Device, placement, ucx, ucx_latency
from rows import MIB, embedded, forbidden

SIZES = [1 << shift for shift in range(24)]

# For each line of the chart, a value for each size.
Curves = dict[str, list[float]]


def count_for(size: int, most: int) -> int:
    return min(most, 2000 * MIB // size)


def bandwidth(device: Device, operation: str) -> Callable[[int], float]:
    return lambda size: device.rate(
        operation, size, count_for(size, 1000000)) * size / 1e3


LATENCIES: dict[str, Callable[[int], float]] = {
    "softhfi send": lambda size: embedded.latency(
        "send", size, count_for(2 * size, 100000)),
    "UCX tag_lat": lambda size: ucx_latency(
        size, count_for(2 * size, 100000)),
}
BANDWIDTHS: dict[str, Callable[[int], float]] = {
    **{f"softhfi {operation}": bandwidth(embedded, operation)
       for operation in ("send", "write", "read")},
    "softhfi write, forbidden": bandwidth(forbidden, "write"),
    "UCX tag_bw": lambda size: ucx(
        "tag_bw", size, count_for(size, 1000000)) * size / 1e3,
}


def in_placement(wanted: str, measure: Callable[[], float]) -> float:
    """Tries a few times, as a move of the cores would look like a fall."""
    for _ in range(5):
        before, value = placement(), measure()
        if before == placement() == wanted:
            break
    return value


def sweep(measures: dict[str, Callable[[int], float]], wanted: str,
          rounds: int) -> Curves:
    return {name: [statistics.median(
        in_placement(wanted, lambda: measure(size)) for _ in range(rounds))
        for size in SIZES] for name, measure in measures.items()}


def steepest_fall(curve: list[float]) -> tuple[int, float, float]:
    """The size that it comes at, the value there, and the one before."""
    return min(zip(SIZES[1:], curve[1:], curve),
               key=lambda step: step[1] / step[2])


def draw(latencies: Curves, bandwidths: Curves, path: pathlib.Path) -> None:
    # It takes a second to load, and a minute in the guest.
    import matplotlib.figure  # type: ignore[import]

    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = matplotlib.figure.Figure(figsize=(11, 4), layout="tight")
    for axes, curves, label in zip(figure.subplots(1, 2),
                                   (latencies, bandwidths),
                                   ("Latency, µs", "Bandwidth, GB/s")):
        for name, curve in curves.items():
            axes.plot(SIZES, curve, "k--" if "UCX" in name else ".-",
                      label=name)
        axes.set(xscale="log", xlabel="Message size", ylabel=label,
                 yscale="log" if curves is latencies else "linear")
        axes.set_xticks(SIZES[::5], ["1 B", "32 B", "1 KiB", "32 KiB",
                                     "1 MiB"])
        axes.tick_params("x", which="minor", bottom=False)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
