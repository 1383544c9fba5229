# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Measures softhfi beside its peers, as ratios within each round."""
import argparse
import collections
import dataclasses
import json
import os
import pathlib
import re
import statistics
import subprocess
import sys
from typing import Any

import sizes
import survey
from contenders import placement
from hosts import RXE_SET_UP
from processes import TOP
from rows import GUEST, NATIVE, Row

RESULTS = TOP / "build/bench"

HEADING = (f"{'':45} cores rounds softhfi    peer        ratio  "
           "spread         target")

Result = dict[str, Any]


def judge(row: Row, where: str, rounds: list[tuple[float, float]]) -> Result:
    ratios = [ours / theirs for ours, theirs in rounds]
    ours, theirs = (statistics.median(side) for side in zip(*rounds))
    ratio = statistics.median(ratios)
    met = row.meets(ratio, where)
    target = row.target(where)
    print(f"{row.title:46}{where:6}{len(rounds):6}{ours:8.2f} {theirs:7.2f} "
          f"{row.unit:5}{ratio:7.3f}{min(ratios):7.3f} -{max(ratios):6.3f}  "
          f"{row.bound} {target}{'' if met else '  MISSED'}", flush=True)
    return {"title": row.title, "cores": where, "unit": row.unit,
            "softhfi": ours, "peer": theirs, "ratio": ratio, "met": met,
            "spread": [min(ratios), max(ratios)], "rounds": rounds,
            "bound": row.bound, "target": target}


def measure_natively(row: Row, rounds: int) -> list[Result]:
    """A round during which the cores moved is run again, within reason."""
    kept = collections.defaultdict(list)
    for turn in range(3 * rounds):
        before, outcome = placement(), row.contest(turn)
        kept[before if placement() == before else "moved"].append(outcome)
        if len(kept["near"]) + len(kept["far"]) == rounds:
            break
    places = [where for where in ("near", "far") if kept[where]] or ["moved"]
    return [judge(row, where, kept[where]) for where in places]


def measure_sizes(rounds: int, report: Result) -> list[Result]:
    where = statistics.mode(placement() for _ in range(9))
    latencies = sizes.sweep(sizes.LATENCIES, where, 1)
    bandwidths = sizes.sweep(sizes.BANDWIDTHS, where, rounds)
    sizes.draw(latencies, bandwidths, RESULTS / "sizes.svg")
    report["sizes"] = {"bytes": sizes.SIZES, "cores": where,
                       "latency": latencies, "bandwidth": bandwidths}
    results = []
    for operation in "send", "write", "read", "write, forbidden":
        size, *step = sizes.steepest_fall(bandwidths[f"softhfi {operation}"])
        row = dataclasses.replace(
            NATIVE[0], title=f"Worst step of {operation}, to {size} B",
            unit="GB/s", bound=">=", near=0.75, far=None)
        results.append(judge(row, where, [(step[0], step[1])]))
    return results


def measure_in_guest(options: argparse.Namespace) -> list[Result]:
    path = RESULTS / "guest.json"
    subprocess.run([TOP / "scripts/guest", "--fast", sys.executable, "-B",
                    __file__, f"--inside-guest={path}",
                    f"--rounds={options.rounds}",
                    f"--rows={options.rows.pattern}",
                    *["--survey"] * options.survey], check=True, cwd=TOP)
    return list(json.loads(path.read_text()))


def run_survey(options: argparse.Namespace) -> None:
    if options.inside_guest:
        options.inside_guest.write_text(json.dumps(
            survey.of_module(options.rows)))
        return
    results = []
    if options.only in (None, "native"):
        results += survey.natively(options.rows)
    if options.only in (None, "guest"):
        results += measure_in_guest(options)
    survey.show(results)
    (RESULTS / "survey.json").write_text(json.dumps(results, indent=1))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--survey", action="store_true",
                        help="time every verb, and list the worst first")
    parser.add_argument("--only", choices=["native", "sizes", "guest"])
    parser.add_argument("--rows", default="", metavar="TEXT",
                        type=lambda text: re.compile(text, re.I),
                        help="only those whose titles match")
    parser.add_argument("--inside-guest", type=pathlib.Path,
                        help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("two cores are needed")
    return options


def main() -> int:
    options = parse_options()
    if options.survey:
        run_survey(options)
        return 0
    native, guest = ([row for row in rows if options.rows.search(row.title)]
                     for rows in (NATIVE, GUEST))
    if options.inside_guest:
        subprocess.run(["sh", "-ec", RXE_SET_UP], check=True)
        options.inside_guest.write_text(json.dumps([
            judge(row, "guest", [*map(row.contest, range(options.rounds))])
            for row in guest]))
        return 0

    print(HEADING, flush=True)
    report: Result = {"rows": []}
    if options.only in (None, "native"):
        for row in native:
            report["rows"] += measure_natively(row, options.rounds)
    if options.only in (None, "sizes") and options.rows.search("Worst step"):
        report["rows"] += measure_sizes(options.rounds // 3 or 1, report)
    if options.only in (None, "guest") and guest:
        report["rows"] += measure_in_guest(options)
    (RESULTS / "results.json").write_text(json.dumps(report, indent=1))
    print(f"The results are in {RESULTS}.")
    return not all(row["met"] for row in report["rows"])


if __name__ == "__main__":
    sys.exit(main())
