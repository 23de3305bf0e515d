"""The MS-FLIM paper's tables: `python -m benchmarks.flim_paper`."""

from functools import partial

import numpy as np

from benchmarks.experiments import Bench, Experiment, Row, main
from gliomark import Region
from gliomark.evaluation.scores import dice, mean_scores, score_label

SCRIBBLED = 8


def regime(name: str, bench: Bench, seed: int) -> Row:
    dense = [] if name == "no-backpropagation" else bench.train
    options = {"model": "sunet", "regime": name, "seed": seed, "steps": bench.steps}
    workspace, seconds = bench.trained(
        f"{name}-{seed}", options, scribbles=bench.pick(SCRIBBLED, seed), dense=dense
    )
    pairs = bench.results(workspace, "sunet")
    means = mean_scores([score_label(*pair) for pair in pairs])
    cores = [dice(*(label.codes == Region.NECROTIC_CORE for label in pair)) for pair in pairs]
    scores = {key: mean for key, mean in means.items() if mean is not None}
    return scores | {"NC": float(np.mean(cores)), "Seconds": seconds}


def _paper(et: float, nc: float, wt: float) -> Row:
    return {"ET": et, "NC": nc, "WT": wt}


if __name__ == "__main__":
    main(
        __doc__,
        [
            Experiment(
                "MS-FLIM, trained decoder",
                partial(regime, "ms-flim"),
                True,
                _paper(0.746, 0.813, 0.785),
            ),
            Experiment("No backpropagation", partial(regime, "no-backpropagation"), True, {}),
            Experiment(
                "MS-FLIM, fine-tuned",
                partial(regime, "ms-flim-tuned"),
                False,
                _paper(0.747, 0.805, 0.780),
            ),
            Experiment(
                "FLIM, trained decoder", partial(regime, "flim"), False, _paper(0.691, 0.733, 0.702)
            ),
            Experiment(
                "Backpropagation alone",
                partial(regime, "backpropagation"),
                False,
                _paper(0.665, 0.734, 0.721),
            ),
        ],
        ["WT", "TC", "ET", "NC"],
        "flim-paper.png",
        steps=1500,
    )
