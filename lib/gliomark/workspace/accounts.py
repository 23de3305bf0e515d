"""The people who may sign in to a workspace's server, each with a role and a hashed password."""

import hashlib
import hmac
import json
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from filelock import FileLock

from gliomark.atomic import write_file
from gliomark.errors import ConflictError, InputError, NotFoundError
from gliomark.workspace.annotations import PACS_USER

type Role = Literal["annotator", "administrator"]

PASSWORD_LENGTHS = range(12, 257)


@dataclass(frozen=True)
class Account:
    name: str
    role: Role
    salt: str
    scrypt: str


class Accounts:
    """Names match in any letter case. The file is read each time, so a change holds at once."""

    def __init__(self, workspace: Path) -> None:
        self._path = workspace / "accounts" / "users.json"

    def exist(self) -> bool:
        """Whether any was ever added. Removing the last one does not open the server to all."""
        return self._path.parent.exists()

    def all(self) -> list[Account]:
        return list(self._read().values())

    def get(self, name: str) -> Account | None:
        return self._read().get(key_of(name))

    def verified(self, name: str, password: str) -> Account | None:
        """An unknown name takes as long as a wrong password."""
        account = self.get(name)
        digest = _scrypt(password, account.salt if account else "")
        return account if account and hmac.compare_digest(digest, account.scrypt) else None

    def add(self, name: str, password: str, role: Role = "annotator") -> None:
        name = unicodedata.normalize("NFC", name)
        if not re.fullmatch(r"\w[\w.@'-]{0,59}", name) or key_of(name) == key_of(PACS_USER):
            raise InputError(
                f"{name[:80]!r} cannot be a user's name. Use up to 60 letters, digits and "
                f"_.@'-, and not {PACS_USER}."
            )
        account = Account(name, role, *_hashed(password))
        with self._changing() as accounts:
            if accounts.setdefault(key_of(name), account) is not account:
                raise ConflictError(f"There is already a user {name}.")

    def set_password(self, name: str, password: str) -> None:
        key, (salt, scrypt) = self._known(name), _hashed(password)
        with self._changing() as accounts:
            accounts[key] = replace(accounts[key], salt=salt, scrypt=scrypt)

    def set_role(self, name: str, role: Role) -> None:
        key = self._known(name)
        with self._changing() as accounts:
            accounts[key] = replace(accounts[key], role=role)

    def remove(self, name: str) -> None:
        key = self._known(name)
        with self._changing() as accounts:
            accounts.pop(key, None)

    def _known(self, name: str) -> str:
        if self.get(name) is None:
            raise NotFoundError(f"There is no user {name[:80]!r}.")
        return key_of(name)

    def _read(self) -> dict[str, Account]:
        try:
            entries = json.loads(self._path.read_bytes())["users"]
            return {key_of(entry["name"]): Account(**entry) for entry in entries}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ConflictError(
                "accounts/users.json in the workspace is damaged, so nobody can sign in. "
                "Restore it, or delete it and add the users again."
            ) from error

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Account]]:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self._path.with_name(".lock")):
            yield (accounts := self._read())
            entries = [asdict(account) for _, account in sorted(accounts.items())]
            write_file(self._path, json.dumps({"users": entries}, indent=1).encode())


def key_of(name: str) -> str:
    return unicodedata.normalize("NFKC", name.strip()).casefold()


def _hashed(password: str) -> tuple[str, str]:
    if len(password) not in PASSWORD_LENGTHS:
        raise InputError(
            f"A password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters."
        )
    salt = secrets.token_hex(16)
    return salt, _scrypt(password, salt)


def _scrypt(password: str, salt: str) -> str:
    # Keyboards differ in how they compose an accented letter.
    secret = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
    return hashlib.scrypt(secret, salt=salt.encode(), n=2**15, r=8, p=3, maxmem=2**26).hex()
