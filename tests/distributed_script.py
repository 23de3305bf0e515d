"""What each process runs under torchrun: the commands, with notes of what they did.

Its arguments are the studies, the workspace, and a folder for the results.
"""

import contextlib
import hashlib
import json
import os
import sys
from pathlib import Path

import gliomark
from gliomark.cli.main import main
from gliomark.networks.model import Model
from gliomark.training import recipe, run

studies, workspace, out = sys.argv[1:]
notes = {"read": [], "weights": []}
read_example, run_stage = recipe.read_example, run.run_stage


def noting_cases(files, *rest):
    notes["read"].append(files.id)
    return read_example(files, *rest)


def noting_weights(network, *rest):
    steps = run_stage(network, *rest)
    notes["weights"].append(hashlib.sha256(Model(network, True).encode()).hexdigest())
    return steps


def command(*arguments):
    sys.argv[1:] = arguments
    main()


recipe.read_example, run.run_stage = noting_cases, noting_weights
place = Path(out, os.environ["RANK"])
with place.with_suffix(".txt").open("w") as printed, contextlib.redirect_stdout(printed):
    command("train", "--studies", studies, "--workspace", workspace, "--option", "steps=3")
    notes["read_for_auto"] = list(notes["read"])
    notes["record"] = gliomark.train(studies, workspace, "multistream", minutes=0.01)
    try:
        command("segment", studies, "-o", f"{out}/labels")
    except SystemExit as error:
        notes["exit"] = error.code
place.with_suffix(".json").write_text(json.dumps(notes))
