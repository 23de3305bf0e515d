"""`/infer`."""

import json
import uuid
from typing import Literal

from fastapi import APIRouter, Response, UploadFile
from fastapi.responses import JSONResponse
from urllib3 import encode_multipart_formdata

from gliomark.errors import ConflictError
from gliomark.marks.label import label_extension
from gliomark.server.parameters import InferParams, params_of
from gliomark.server.routes.common import App, FormParams, SignedIn, attachment, uploaded

router = APIRouter()


@router.post("/infer/{model}")
def infer(
    app: App,
    model: str,
    params: FormParams,
    signed_in: SignedIn,
    image: str = "",
    label: UploadFile | None = None,
    file: UploadFile | None = None,
    output: Literal["image", "json", "all"] = "all",
) -> Response:
    """Segment a case. The default reply is multipart: `params` (JSON) and `image`."""
    if file:
        app.store.add_image()
    parsed = params_of(InferParams, params, signed_in)
    extension = label_extension(parsed.result_extension)
    result = app.infer(
        {"model": model, "image": image, "params": parsed, "label": label and uploaded(label)}
    )
    if output == "json":
        return JSONResponse(result["params"])

    fields: dict[str, tuple[str | None, bytes, str]] = {
        "params": (None, json.dumps(result["params"]).encode(), "application/json")
    }
    if result["label"]:
        # Clients save a result under this name, in a folder that they may share.
        name = f"label-{uuid.uuid4().hex}{extension}"
        content = result["label"].encode(extension, raw=not parsed.result_compress)
        if output == "image":
            return attachment(content, name)
        fields["image"] = (name, content, "application/octet-stream")
    elif output == "image":
        raise ConflictError(result["params"]["warnings"][0])
    body, media_type = encode_multipart_formdata(fields)  # type: ignore[arg-type]
    return Response(body, media_type=media_type)
