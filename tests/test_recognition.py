"""Grouping DICOM series into studies, and telling which sequence each is."""

import numpy as np
import pytest
from pydicom import Dataset

from benchmarks.dicom_files import write_series
from gliomark import InputError
from gliomark.cases.studies import CaseFiles
from gliomark.preparation.choices import parse_choices, select
from gliomark.preparation.raw import find_studies
from gliomark.preparation.recognition import recognise
from tests.files import write

VOXELS = np.ones((4, 4, 12))
DESCRIPTIONS = {
    "flair": "t2_tirm_tra_dark-fluid|Ax T2 FLAIR|3D_Brain_VIEW_FLAIR|t2_spc_da-fl_sag|AX FLAIR +C",
    "t1ce": "t1_mprage_sag_KM|AX T1 +C|T1W_3D_TFE gd|Ax FSPGR BRAVO POST|T1 FLAIR C+|sT1W_3D_Gado",
    "t2": "t2_tse_tra|COR T2 FRFSE|T2W_TSE|Ax T2 PROPELLER|pd+t2_tse_tra|AX T2 POST",
    "t1": "t1_se_tra|Sag T1 FLAIR|MPRAGE|t1_tirm_tra|AX T1 PRE CONTRAST|T1 w/o contrast",
    "a localiser": "localizer|3-Plane Loc|AAHead_Scout_32ch|SURVEY",
    "diffusion": "ep2d_diff_3scan_trace|Ax DWI|dADC|DTI_30dir",
    "susceptibility": "t2_fl2d_tra_hemo|Ax T2* GRE|SWI_Images",
    "derived": "t1_mprage_SUB|MIP",
    "not recognised": "|series 5",
}


@pytest.mark.parametrize("expected", DESCRIPTIONS)
def test_vendors_descriptions(expected):
    found = {text: recognise(text) for text in DESCRIPTIONS[expected].split("|")}
    assert found == dict.fromkeys(found, expected)


@pytest.mark.parametrize(
    ("description", "times", "tags", "expected"),
    [
        ("", (9000, 90, 2500), {}, "flair"),
        ("T2", (9000, 90, 2500), {}, "flair"),
        ("FLAIR", (11000, 125, None), {}, "flair"),
        ("FLAIR", (2000, 20, 860), {}, "t1"),
        ("", (4000, 100, None), {}, "t2"),
        ("", (2300, 3, 900), {"ContrastBolusAgent": "Gadovist"}, "t1ce"),
        ("T1 pre", (500, 10, None), {"ContrastBolusAgent": "Gadovist"}, "t1"),
        ("", (500, 10, None), {"ContrastBolusAgent": "NONE"}, "t1"),
        ("", (3000, 15, None), {}, "another contrast"),
        ("T2", (700, 20, None), {"ScanningSequence": "GR"}, "susceptibility"),
        ("", (4000, 100, None), {"ScanningSequence": ["SE", "EP"]}, "echo-planar"),
        ("T1", (500, 10, None), {"ImageType": ["DERIVED", "SECONDARY"]}, "derived"),
        ("T1", (None, None, None), {"Modality": "CT"}, "CT, not MR"),
    ],
)
def test_tags_outweigh_descriptions(description, times, tags, expected):
    header = Dataset()
    header.RepetitionTime, header.EchoTime, header.InversionTime = times
    header.update(tags)
    assert recognise(description, header) == expected


def test_an_enhanced_file_has_its_times_in_functional_groups():
    header, shared, timing, echo, modifier = (Dataset() for _ in range(5))
    timing.RepetitionTime, echo.EffectiveEchoTime, modifier.InversionTimes = 4800, 300.0, [1650.0]
    shared.MRTimingAndRelatedParametersSequence = [timing]
    shared.MREchoSequence, shared.MRModifierSequence = [echo], [modifier]
    header.SharedFunctionalGroupsSequence = [shared]
    assert recognise("", header) == "flair"


def test_studies_in_one_folder_are_grouped_by_patient_and_give_no_name_away(tmp_path):
    visits = [("A7", "1"), ("A7", "2"), ("A-7", "1"), ("quillfeather1", "1"), ("570314-1234", "1")]
    for patient, study in visits:
        write_series(tmp_path, VOXELS, np.eye(4), "T2 Ottoline", patient=patient, study=study)
    (tmp_path / "notes.txt").write_text("not DICOM")
    studies = find_studies(tmp_path)
    patients = [CaseFiles(name).patient for name in studies]
    assert (len(patients), len(set(patients)), patients.count("sub-A7")) == (5, 4, 2)
    shown = str([(name, str(*study.series)) for name, study in studies.items()]).lower()
    assert not any(word in shown for word in ("quill", "ottoline", "570314"))


def test_a_doubt_names_the_candidates_and_a_choice_settles_it(tmp_path):
    for number, text in enumerate(["localizer", "AX FLAIR", "COR FLAIR", "AX T1", "DWI"], 1):
        write_series(tmp_path, VOXELS, np.eye(4), text, SeriesNumber=number)
    (study,) = find_studies(tmp_path).values()

    def chosen(*texts, cases=(study.id,)):
        return {s: one.number for s, one in select(study, parse_choices(texts, cases)).items()}

    with pytest.raises(InputError, match=r'2 "AX FLAIR" or 3 "COR FLAIR".*--choose sub-P1'):
        chosen()
    assert chosen("flair=3") == chosen("FLAIR=cor") == {"flair": "3", "t1": "4"}
    assert chosen("flair=none", f"{study.id}:t1ce=4") == {"t1ce": "4"}
    assert chosen("flair=ax", "t2=5", cases=(study.id, "other")) == {"flair": "2", "t1": "4"}
    for wrong, cause in [("flair=9", "No series matches"), ("dwi=5", "is not"), ("x:t1=4", "case")]:
        with pytest.raises(InputError, match=cause):
            chosen(wrong)


def test_converted_files_are_recognised_by_their_descriptions(tmp_path):
    for name in ("t1_mprage_sag_KM_9", "t2_tirm_tra_dark-fluid_4", "ep2d_diff_5", "t2"):
        write(tmp_path / "P1" / f"{name}.nii", VOXELS, np.eye(4))
    selection = select(find_studies(tmp_path)["P1"], [])
    found = {sequence: series.description[:7] for sequence, series in selection.items()}
    assert found == {"flair": "t2_tirm", "t1ce": "t1_mpra", "t2": "t2.nii"}
