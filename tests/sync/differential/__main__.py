"""Prints each disagreement as a line of JSON, then the counts. Exit status 1 if there is one."""

import argparse
import json
import sys
import tempfile

from tests.support.apiserver import start_apiserver
from tests.sync.differential.run import run_pairs

parser = argparse.ArgumentParser(prog="python -m tests.sync.differential", description=__doc__)
parser.add_argument("--pairs", type=int, default=4500)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--kinds", nargs="+", help="only these kinds; Queue stands for the custom ones")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as folder, start_apiserver(folder) as server:
    counts, disagreements = run_pairs(server, options.pairs, options.seed, options.kinds)
for case in disagreements:
    print(json.dumps(case))
print(*(f"{count} {trait}" for trait, count in counts.most_common()), sep=", ", file=sys.stderr)
sys.exit(bool(disagreements))
