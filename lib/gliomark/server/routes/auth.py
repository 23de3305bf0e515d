"""`/auth`, in the forms that MONAI Label's clients expect."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response

from gliomark.errors import ConflictError
from gliomark.server.guards import cookie_name, token_of
from gliomark.server.routes.common import App
from gliomark.server.sessions import LIFETIME_SECONDS

router = APIRouter(prefix="/auth")

type Field = Annotated[str, Form(max_length=1000)]


@router.get("/")
def sign_in_needed(app: App) -> dict[str, bool]:
    """The stock plugin asks before every request."""
    return {"enabled": app.sessions.required}


@router.post("/token")
async def sign_in(
    app: App, request: Request, response: Response, username: Field, password: Field
) -> dict[str, Any]:
    """A token to send as `Authorization: Bearer TOKEN`. A browser keeps it as a cookie."""
    if not app.sessions.required:
        raise ConflictError("This server has no accounts, and needs no sign-in.")
    address = request.client.host if request.client else ""
    token = await app.sessions.sign_in(username, password, address)
    is_secure = request.scope["scheme"] == "https"
    response.set_cookie(cookie_name(request), token, secure=is_secure, httponly=True)
    return {"access_token": token, "token_type": "Bearer", "expires_in": LIFETIME_SECONDS}


@router.get("/token/valid")
def signed_in_user(request: Request) -> dict[str, Any]:
    """With no sign-in there is no name, and everyone may do everything."""
    if account := request.state.account:
        return {"username": account.name, "roles": [account.role]}
    return {"username": None, "roles": ["administrator"]}


@router.delete("/token")
def sign_out(app: App, request: Request, response: Response) -> dict[str, Any]:
    app.sessions.sign_out(token_of(request))
    response.delete_cookie(cookie_name(request))
    return {}
