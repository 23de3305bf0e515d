"""Studies on a DICOMweb server."""
