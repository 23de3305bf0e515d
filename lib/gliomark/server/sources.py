"""Open what `--studies` names: a folder of cases, a folder of raw scans, or a PACS."""

import math
from pathlib import Path

from gliomark.errors import InputError, NotFoundError, require
from gliomark.server.catalogue import Catalogue
from gliomark.server.preparing import PreparingCatalogue
from gliomark.server.remote import PacsCatalogue
from gliomark.workspace.workspace import Workspace, open_workspace
lazy from gliomark.pacs.client import Pacs
lazy from gliomark.pacs.mirror import Mirror
lazy from gliomark.preparation.batch import Batch
lazy from gliomark.preparation.raw import dicom_studies


def open_studies(studies: str, conf: dict[str, str]) -> tuple[Catalogue, Workspace]:
    """`conf` may have `workspace`, `choose`, `cache_gb` and `prepare`.

    A folder is prepared if it holds only DICOM, or if `prepare` is `always`.
    """
    place, choose = conf.get("workspace", "gliomark-workspace"), conf.get("choose", "").splitlines()
    if "://" in studies:
        require("highdicom", "deepbet")
        if not 0 <= (cache_gb := float(conf.get("cache_gb", 10))) < math.inf:
            raise InputError(f"The cache cannot have a size of {cache_gb} GB.")
        mirror = Mirror(Pacs(studies), Workspace(place), choose, cache_gb * 1e9)
        return PacsCatalogue(mirror), mirror.workspace
    if not (folder := Path(studies).absolute()).is_dir():
        raise NotFoundError(f"{studies} is not a folder.")
    workspace = open_workspace(place, folder)
    if conf.get("prepare") != "always":
        catalogue = Catalogue(folder)
        if any(files.scans for files in catalogue.cases.values()) or not dicom_studies(folder):
            return catalogue, workspace
    require("highdicom", "deepbet")
    return PreparingCatalogue(Batch(folder, choose), workspace.path / "prepared"), workspace
