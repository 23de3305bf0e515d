"""Labels as DICOM SEG and ellipses as DICOM SR, on the series that a case was prepared from."""
