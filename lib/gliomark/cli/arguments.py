"""The commands and their arguments."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from gliomark import __version__
lazy from gliomark.cases.studies import WORKSPACE_MARKER
lazy from gliomark.cli import (
    doctor,
    evaluate,
    export,
    filters,
    models,
    prepare,
    segment,
    serve,
    simulate,
    train,
    users,
)

DEFAULT_WORKSPACE = Path("gliomark-workspace")


def default_workspace() -> Path | None:
    """For the commands that use a workspace if there is one, and make none."""
    return DEFAULT_WORKSPACE if (DEFAULT_WORKSPACE / WORKSPACE_MARKER).exists() else None


def _add_choose(command: ArgumentParser) -> None:
    command.add_argument(
        "--choose",
        action="append",
        default=[],
        metavar="[CASE:]SEQUENCE=SERIES",
        help="which raw series to use, such as flair=7; may be repeated",
    )


def _add_listening(command: ArgumentParser) -> None:
    command.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs users and TLS (%(default)s)"
    )
    command.add_argument("--port", type=int, default=8000, help="0 picks a free one (%(default)s)")
    command.add_argument("--tls-cert", type=Path, metavar="FILE", help="a PEM certificate chain")
    command.add_argument("--tls-key", type=Path, metavar="FILE", help="its private key")
    command.add_argument(
        "--behind-proxy", default="", metavar="URL", help="the address of a proxy that does TLS"
    )
    command.add_argument(
        "--tunnel-port",
        type=int,
        metavar="N",
        help="for the stock Slicer plugin: a port on loopback where scans need no sign-in",
    )


def _add_users(command: ArgumentParser) -> None:
    actions, roles = command.add_subparsers(required=True), ("annotator", "administrator")

    def action(name: str, meaning: str, run: Callable[[], object]) -> ArgumentParser:
        parser = actions.add_parser(name, help=meaning)
        parser.add_argument("--workspace", type=Path, default=DEFAULT_WORKSPACE, metavar="DIR")
        parser.set_defaults(command=run)
        if name != "list":
            parser.add_argument("name")
        return parser

    adding = action("add", "add a user; the password is asked for, or piped in", lambda: users.add)
    adding.add_argument("--role", choices=roles, default=roles[0], help="(%(default)s)")
    action("password", "set a user's password", lambda: users.set_password)
    action("role", "set a user's role", lambda: users.set_role).add_argument("role", choices=roles)
    action("remove", "remove a user, and keep their work", lambda: users.remove)
    action("list", "list the users", lambda: users.show)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "gliomark", description="Outline gliomas in MRI from an ellipse or a few scribbles."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, title="commands")

    command = commands.add_parser("demo", help="serve a few generated cases")
    command.add_argument("--port", type=int, default=8000)
    command.add_argument(
        "--no-browser", dest="browser", action="store_false", help="don't open a page"
    )
    command.set_defaults(command=lambda: serve.demo)

    command = commands.add_parser("serve", help="serve a studies folder to MONAI Label clients")
    command.add_argument(
        "--studies",
        required=True,
        metavar="DIR_OR_URL",
        help="a folder of scans, which is never written to, or a DICOMweb address",
    )
    command.add_argument(
        "--workspace",
        type=Path,
        default=DEFAULT_WORKSPACE,
        metavar="DIR",
        help="for marks, labels and models (%(default)s)",
    )
    _add_listening(command)
    command.add_argument(
        "--transfer-from",
        type=Path,
        metavar="DIR",
        help="the workspace that start=transfer takes weights from",
    )
    command.add_argument(
        "--retrain-every", type=int, default=0, metavar="N", help="train after every N saved cases"
    )
    command.add_argument(
        "--prepare", action="store_true", help="prepare raw NIfTI first, as DICOM always is"
    )
    command.add_argument(
        "--cache-gb", type=float, default=10, metavar="N", help="for DICOM fetched from a PACS"
    )
    _add_choose(command)
    command.set_defaults(command=lambda: serve.run)

    _add_users(commands.add_parser("users", help="manage who may sign in to the server"))

    command = commands.add_parser("prepare", help="make cases from DICOM or raw NIfTI")
    command.add_argument("raw", type=Path, help="the scans; never written to")
    command.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="without it, the series are only listed"
    )
    _add_choose(command)
    command.set_defaults(command=lambda: prepare.run)

    command = commands.add_parser("segment", help="segment one case, or every case in a folder")
    command.add_argument("folder", type=Path, help="a case's folder, or a studies folder")
    command.add_argument(
        "--ellipses",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="JSON, DICOM SR or Slicer markups (a file, folder or zip); may be repeated",
    )
    command.add_argument("--scribbles", type=Path, metavar="FILE", help="a label map or .seg.nrrd")
    command.add_argument(
        "--model", default="auto", metavar="NAME", help="a trained model, or none (%(default)s)"
    )
    command.add_argument(
        "--workspace", type=Path, metavar="DIR", help=f"holds the model ({DEFAULT_WORKSPACE})"
    )
    command.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a .nii.gz, .nii or .nrrd file, or a folder",
    )
    command.add_argument(
        "--on", metavar="SEQUENCE", help="the original images that marks and result lie on"
    )
    _add_choose(command)
    command.set_defaults(command=lambda: segment.run)

    command = commands.add_parser("train", help="train on the saved marks and labels")
    command.add_argument("--studies", type=Path, required=True, metavar="DIR")
    command.add_argument("--workspace", type=Path, default=DEFAULT_WORKSPACE, metavar="DIR")
    command.add_argument(
        "--model", default="auto", metavar="NAME", help="auto, multistream or sunet"
    )
    command.add_argument("--minutes", type=float, metavar="N", help="the time budget (5)")
    command.add_argument(
        "--start", choices=("current", "starter", "scratch"), help="the first weights (current)"
    )
    command.add_argument(
        "--promote", choices=("if_better", "always"), help="when to serve it (if_better)"
    )
    command.add_argument("--seed", type=int, metavar="N")
    command.add_argument("--preset", choices=("default", "paper"), help="for multistream and sunet")
    command.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="another of the model's options, such as regime=flim; may be repeated",
    )
    command.add_argument(
        "--transfer-from", type=Path, metavar="DIR", help="start from another workspace's model"
    )
    command.set_defaults(command=lambda: train.run)

    command = commands.add_parser("models", help="list the models, or choose the served one")
    command.add_argument("--workspace", type=Path, default=DEFAULT_WORKSPACE, metavar="DIR")
    command.add_argument("--serve", metavar="VERSION", help="such as auto-2 or starter")
    command.add_argument("--json", dest="as_json", action="store_true", help="print every record")
    command.set_defaults(command=lambda: models.run)

    command = commands.add_parser("simulate", help="plot Dice against effort on labelled cases")
    command.add_argument("studies", type=Path, help="cases with seg files")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    command.add_argument("--strategies", nargs="+", choices=("informative", "random"))
    command.add_argument("--marks", nargs="+", choices=("ellipses", "scribbles", "dense"))
    command.add_argument("--rounds", type=int, metavar="N", help="of marking and training (3)")
    command.add_argument("--batch", type=int, metavar="N", help="cases marked in a round (3)")
    command.add_argument("--steps", type=int, metavar="N", help="of training in a round (200)")
    command.add_argument("--seeds", type=int, metavar="N", help="repeats, for intervals (1)")
    command.add_argument(
        "--start", choices=("starter", "scratch"), help="the first weights (starter)"
    )
    command.add_argument("--test", nargs="+", metavar="ID", help="the cases to score on (30%%)")
    command.add_argument(
        "--effort",
        nargs="+",
        default=[],
        metavar="KIND=MINUTES",
        help="for one case: ellipses=0.5 scribbles=2 dense=45",
    )
    command.set_defaults(command=lambda: simulate.run)

    command = commands.add_parser("filters", help="see and select the sU-Net's candidate filters")
    command.add_argument("--studies", type=Path, required=True, metavar="DIR")
    command.add_argument("--workspace", type=Path, default=DEFAULT_WORKSPACE, metavar="DIR")
    command.add_argument(
        "--estimate", action="store_true", help="make new candidates from the scribbles"
    )
    command.add_argument(
        "--runs", nargs="+", metavar="N1,N2", help="the same, with these cluster counts"
    )
    command.add_argument("--preset", choices=("default", "paper"), help="the same, for this preset")
    command.add_argument(
        "--select", nargs="+", default=[], metavar="ID", help="use these, such as flair-1-17"
    )
    command.add_argument(
        "--automatic",
        nargs="+",
        default=[],
        metavar="LAYER",
        help="undo a selection, such as flair-1",
    )
    command.add_argument(
        "--layer", type=int, choices=(1, 2, 3), default=1, help="the layer to list and show"
    )
    command.add_argument("--case", metavar="ID", help="the case to show (the first scribbled one)")
    command.add_argument(
        "--activation", metavar="ID", help="write this filter alone, as a volume or PNG"
    )
    command.add_argument("-o", "--output", type=Path, help="the file to write (filters.png)")
    command.add_argument(
        "--json", dest="as_json", action="store_true", help="list every candidate as JSON"
    )
    command.set_defaults(command=lambda: filters.run)

    command = commands.add_parser("evaluate", help="score results against reference labels")
    command.add_argument("results", type=Path, help="a label, or a folder of them")
    command.add_argument(
        "references", type=Path, help="the same, or a studies folder with seg files"
    )
    command.add_argument(
        "--json", dest="as_json", action="store_true", help="print JSON, not a table"
    )
    command.add_argument(
        "--nine-slices",
        action="store_true",
        help="take the whole-tumour measures on nine slices a case",
    )
    command.add_argument(
        "--tolerance", type=float, default=1, metavar="MM", help="of surface Dice (%(default)s)"
    )
    command.add_argument(
        "--dice-only", action="store_true", help="leave out the surface and lesion-wise scores"
    )
    command.set_defaults(command=lambda: evaluate.run)

    sequences = ("flair", "t1ce", "t2", "t1")
    command = commands.add_parser("export", help="write labels, a training set or measurements")
    command.add_argument("--studies", type=Path, required=True, metavar="DIR")
    command.add_argument(
        "--workspace", type=Path, metavar="DIR", help=f"holds the labels ({DEFAULT_WORKSPACE})"
    )
    command.add_argument("--format", required=True, choices=("nifti", "nnunet", "dicom-seg", "csv"))
    command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    command.add_argument(
        "--include",
        choices=("accepted", "annotated", "all"),
        help="the cases with an accepted label, with any label or marks (default), or all",
    )
    command.add_argument("--cases", nargs="+", metavar="ID", help="these cases only")
    command.add_argument(
        "--numbering", type=int, choices=(2021, 2023), help="nifti: BraTS's 1/2/4, or 1/2/3 (2023)"
    )
    command.add_argument(
        "--classes", choices=("tissues", "whole_tumor"), help="nnunet: by default, as most cases"
    )
    command.add_argument(
        "--sequences", nargs="+", choices=sequences, help="nnunet: the channels (the commonest set)"
    )
    command.add_argument(
        "--series", choices=sequences, help="dicom-seg: the one to refer to (flair)"
    )
    command.set_defaults(command=lambda: export.run)

    command = commands.add_parser("doctor", help="check the machine, the scans and the workspace")
    command.add_argument("--studies", type=Path, metavar="DIR", help="open every case in it")
    command.add_argument(
        "--workspace", type=Path, metavar="DIR", help=f"check its saved work ({DEFAULT_WORKSPACE})"
    )
    command.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    command.set_defaults(command=lambda: doctor.run)
    return parser
