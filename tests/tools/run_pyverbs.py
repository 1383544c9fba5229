# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs the generic tests of rdma-core's suite, and prints the outcome as JSON.

Usage: run_pyverbs.py DIRECTORY DEVICE. The suite is in DIRECTORY/tests.
"""
import json
import os
import re
import sys
import unittest

directory, device = sys.argv[1:]
sys.path[:1] = [directory, f"{directory}/tests"]
sys.argv[1:] = ["--dev", device]
__import__("args_parser").parser.parse_args()

modules = [f"tests.{name[:-3]}"
           for name in sorted(os.listdir(f"{directory}/tests"))
           if re.fullmatch(r"test_(?!mlx5|efa|cuda).*\.py", name)]
result = unittest.TestResult()
unittest.defaultTestLoader.loadTestsFromNames(modules).run(result)
print(json.dumps({
    "run": result.testsRun,
    "failed": {test.id(): trace
               for test, trace in result.failures + result.errors},
    "skipped": {test.id().removeprefix("tests."): reason
                for test, reason in result.skipped}}))
