"""Query, fetch from and store to a DICOMweb server, with errors that name their cause."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from retrying import RetryError

from gliomark.errors import InputError, UnavailableError
from gliomark.preparation.dicom import words

PAGE = 200
_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE = 5, 60
_ATTEMPTS, _FIRST_PAUSE_MS = 3, 250
_PASSING = (408, 429, 502, 503, 504)


class Pacs:
    """`address` is the root of its DICOMweb services, and `url` is that with no password in it."""

    def __init__(self, address: str) -> None:
        parts = urlsplit(address)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("A DICOMweb address looks like https://HOST/dicom-web.")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._session = requests.Session()
        self._session.max_redirects = 0  # No host is contacted that the user did not name.
        user = unquote(parts.username or "") or os.environ.get("MONAI_LABEL_DICOMWEB_USERNAME")
        if token := os.environ.get("GLIOMARK_PACS_TOKEN"):
            self._session.headers["Authorization"] = f"Bearer {token}"
        elif user:
            password = unquote(parts.password or "")
            password = password or os.environ.get("MONAI_LABEL_DICOMWEB_PASSWORD", "")
            self._session.auth = user.encode(), password.encode()  # type: ignore[assignment]
        self._client = DICOMwebClient(
            self.url,
            self._session,
            # What it sends in several chunks, it cannot send again.
            chunk_size=2**27,
            permissive_uid=True,
            timeout=(_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE),
        )
        self._client.set_http_retry_params(
            True, _ATTEMPTS, _FIRST_PAUSE_MS // 2, tuple(map(HTTPStatus, _PASSING))
        )

    def studies(self, **matching: str) -> list[Dataset]:
        """Those that hold MR."""
        # Orthanc returns the first page alone of a search by modality, so that is done here.
        search = partial(
            self._client.search_for_studies, fields=["ModalitiesInStudy"], search_filters=matching
        )
        found = self._all(search, "StudyInstanceUID")
        return [study for study in found if "MR" in words(study.get("ModalitiesInStudy") or "MR")]

    def series(self, study: str | None = None, **matching: str) -> list[Dataset]:
        fields = ["StudyInstanceUID", "SeriesDescription", "NumberOfSeriesRelatedInstances"]
        search = partial(
            self._client.search_for_series, study, fields=fields, search_filters=matching
        )
        return self._all(search, "SeriesInstanceUID")

    def instances(self, study: str, series: str) -> Iterator[Dataset]:
        with self._explained():
            # Any encoding: the server need not decompress, which some cannot.
            yield from self._client.iter_series(study, series, (("application/dicom", "*"),))

    def store(self, dataset: Dataset) -> None:
        with self._explained():
            refused = self._client.store_instances([dataset]).get("FailedSOPSequence")
        if refused:
            raise UnavailableError(
                f"The PACS refused the file, with reason {refused[0].get('FailureReason')}."
            )

    def forward(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes
    ) -> requests.Response:
        """A viewer's own request, with our credentials."""
        with self._explained():
            return self._session.request(
                method,
                f"{self.url}/{path}",
                params=query,
                data=body,
                headers=headers,
                timeout=(_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE),
            )

    def _all(self, search: Callable[..., list[dict[str, Any]]], key: str) -> list[Dataset]:
        """A server may cut a page short, so only an empty one is the last."""
        found: dict[str, Dataset] = {}
        with self._explained():
            offset = 0
            while page := search(limit=PAGE, offset=offset):
                offset, count = offset + len(page), len(found)
                found |= {str(one.get(key)): one for one in map(Dataset.from_json, page)}
                if len(found) == count:  # It ignores the offset.
                    return list(map(Dataset.from_json, search()))
        return list(found.values())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The library's messages quote the query, which may name a patient."""
        try:
            yield
        except (requests.RequestException, RetryError) as error:
            raise UnavailableError(f"The PACS at {self.url} {_cause(error)}") from None


def _cause(error: Exception) -> str:
    match error:
        case requests.HTTPError(response=requests.Response(status_code=401 | 403)):
            return (
                "refused the sign-in. Set MONAI_LABEL_DICOMWEB_USERNAME and "
                "MONAI_LABEL_DICOMWEB_PASSWORD, or GLIOMARK_PACS_TOKEN."
            )
        case requests.HTTPError(response=requests.Response(status_code=404)):
            return "does not have what was asked for. Is that its DICOMweb root?"
        case requests.HTTPError(response=requests.Response(status_code=status)):
            return f"answered with error {status}."
        case requests.TooManyRedirects():
            return "points to another address. Give that one."
        case requests.JSONDecodeError():
            return "does not answer in DICOMweb's form. Is that its DICOMweb root?"
        case requests.exceptions.SSLError():
            return "has a certificate that is not trusted. Name its issuer in REQUESTS_CA_BUNDLE."
        case requests.Timeout():
            return "did not answer in time."
        case RetryError():
            return "is busy or down."
    return "cannot be reached."
