"""Running programs on two gloo ranks, which talk over the loopback interface."""

import json
import os
import subprocess
import sys
from textwrap import dedent

_RANK = """
import json, pathlib, sys
import torch, torch.distributed as dist

rank, folder = int(sys.argv[1]), pathlib.Path(sys.argv[2])
dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
results = {}
for label, (program, function) in json.loads((folder / "programs.json").read_text()).items():
    namespace = {}
    exec(program, namespace)
    torch.manual_seed(0)
    try:
        results[label] = namespace[function](rank)
    except RuntimeError as error:
        results[label] = f"RuntimeError: {error}"
(folder / f"{rank}.json").write_text(json.dumps(results))
"""


def run_on_two_ranks(folder, programs):
    """For each label's program and function: what `function(rank)` gives on rank 0 and rank 1.

    A rank that is left waiting fails when the other one exits, so only the last program may hang.
    """
    sources = {label: (dedent(text), function) for label, (text, function) in programs.items()}
    (folder / "programs.json").write_text(json.dumps(sources))
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, "-c", _RANK, str(rank), folder], env=environment)
        for rank in range(2)
    ]
    try:
        for process in ranks:
            process.wait(timeout=300)
    finally:
        for process in ranks:
            process.kill()
    first, second = (json.loads((folder / f"{rank}.json").read_text()) for rank in range(2))
    return {label: (first[label], second[label]) for label in programs}
