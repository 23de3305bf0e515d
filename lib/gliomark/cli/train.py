"""`gliomark train`."""

from pathlib import Path

from tqdm import tqdm

from gliomark import distributed
from gliomark.api import train
from gliomark.memory import TRAINING_BYTES, reuse_freed_memory
from gliomark.training.progress import Progress, describe_outcome


def run(
    studies: Path,
    workspace: Path,
    model: str,
    transfer_from: Path | None,
    option: list[str],
    **given: object,
) -> None:
    reuse_freed_memory(TRAINING_BYTES)
    options: dict[str, object] = {
        key: value for key, _, value in (o.partition("=") for o in option)
    }
    options |= {key: value for key, value in given.items() if value is not None}
    silent = distributed.rank() > 0
    with tqdm(
        total=1,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=0.5,
        disable=silent,
    ) as bar:

        def show(progress: Progress) -> None:
            bar.set_description_str(f"{progress.stage} ", refresh=False)
            bar.set_postfix(loss=progress.loss, validation_dice=progress.best_metric, refresh=False)
            bar.update(max(progress.done - bar.n, 0))

        record = train(
            studies, workspace, model, transfer_from=transfer_from, on_progress=show, **options
        )
    if not silent:
        print(*describe_outcome(record), sep="\n")
