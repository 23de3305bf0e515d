"""gliomark as a MONAI Label app."""

from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferType

from gliomark import __version__
from gliomark.errors import InputError, NotFoundError
from gliomark.server.datastore import CaseDatastore
from gliomark.server.infer import TISSUE_NAMES, WHOLE_TUMOR_NAMES, EllipseTask, ScribblesTask, Task
from gliomark.server.jobs import Job, Jobs
from gliomark.server.retraining import Retraining
from gliomark.server.scoring import Scorer
from gliomark.server.sessions import Sessions
from gliomark.server.sources import open_studies
from gliomark.server.strategies import InformativeStrategy, RandomStrategy
from gliomark.server.trainer import Trainer
from gliomark.training.catalogue import MODELS, trainable
from gliomark.training.filters import Filters
from gliomark.workspace.accounts import Accounts
from gliomark.workspace.workspace import existing_workspace


class GliomarkApp(MONAILabelApp):  # type: ignore[misc]
    """`conf` may have `transfer_from`, `retrain_every`, `behind_proxy` and `open_studies`' keys."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.store = CaseDatastore(*open_studies(studies, conf))
        accounts = Accounts(self.store.workspace.path)
        self.sessions = Sessions(accounts, required=bool(conf.get("behind_proxy")))
        self._source = (
            existing_workspace(conf["transfer_from"]) if conf.get("transfer_from") else None
        )
        self.jobs, self.scorer = Jobs(), Scorer(self.store)
        self.informative = InformativeStrategy(self.scorer)
        if not (every := conf.get("retrain_every", "0")).isdecimal():
            raise InputError(f"Retraining needs a number of cases, not {every!r}.")
        self.retraining = Retraining(int(every), lambda: self.start_training("auto", {}))
        description = "Gliomas in 3D from an ellipse or a few scribbles. For research only."
        folder = str(self.store.catalogue.studies)  # An address may hold a password.
        super().__init__(
            app_dir,
            folder,
            conf,
            "gliomark",
            description,
            __version__,
            list(TISSUE_NAMES),
        )

    def init_datastore(self) -> CaseDatastore:
        return self.store

    def init_infers(self) -> dict[str, Task]:
        automatic = {
            name: Task(InferType.SEGMENTATION, model.description, self.store, name)
            for name, model in MODELS.items()
        }
        return automatic | {
            "ellipse": EllipseTask(self.store),
            "scribbles": ScribblesTask(self.store),
        }

    def init_trainers(self) -> dict[str, Trainer]:
        return {name: Trainer(name, self.store, self._source) for name in MODELS}

    def init_strategies(self) -> dict[str, RandomStrategy]:
        return {"informative": self.informative, "random": RandomStrategy()}

    def init_scoring_methods(self) -> dict[str, Scorer]:
        return {"informative": self.scorer}

    def server_mode(self, mode: bool) -> None:
        """Only MONAI Label's stock web app calls this, and that app has none of our guards."""
        raise InputError("Start gliomark with --uvicorn_app gliomark.server.launcher:app.")

    def info(self) -> dict[str, Any]:
        info: dict[str, Any] = super().info()
        # The plugin makes its segments in this order, and on submit a later one hides an earlier
        # one. While a box gives whole tumour, tissues that are drawn into it must come later.
        whole_first = info["models"]["ellipse"]["labels"] == WHOLE_TUMOR_NAMES
        info["labels"] = list(
            WHOLE_TUMOR_NAMES | TISSUE_NAMES if whole_first else TISSUE_NAMES | WHOLE_TUMOR_NAMES
        )
        # Its progress bar reads the first entry.
        info["train_stats"] = dict(
            sorted(
                info["train_stats"].items(), key=lambda item: not self._trainers[item[0]].progress
            )
        )
        return info

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """Unlike the stock method, this never takes `image` for a path, and writes no file."""
        label, params = _named(self._infers, request["model"], "model")(request)
        return {"label": label, "params": params}

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        """Unlike the stock method, this does not give away the scan's path."""
        sample = _named(self._strategies, request["strategy"], "strategy")(request, self.store)
        return sample | self.store.get_image_info(sample["id"]) if sample else {}

    def saved(self, case: str) -> bool:
        """Act on a save, and say whether training began."""
        retraining = self.retraining.saved(case)
        self.store.standby.prepare()
        self.store.catalogue.saved(case)
        return retraining

    def filters(self) -> Filters:
        return Filters(self.store.catalogue.cases, self.store.workspace)

    def start_training(self, model: str, params: dict[str, Any]) -> Job:
        trainable(model)
        return self.jobs.start(self._trainers[model], params, self.store)


def _named[T](tasks: dict[str, T], name: str, kind: str) -> T:
    if name not in tasks:
        raise NotFoundError(f"There is no {kind} {name[:80]!r}. Use {', '.join(tasks)}.")
    return tasks[name]
