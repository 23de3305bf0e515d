"""`gliomark users`."""

import sys
from getpass import getpass
from pathlib import Path

from gliomark.errors import InputError
from gliomark.workspace.accounts import Accounts, Role
from gliomark.workspace.workspace import Workspace, existing_workspace


def add(workspace: Path, name: str, role: Role) -> None:
    password, path = _new_password(), Workspace(workspace).path
    Accounts(path).add(name, password, role)
    print(f"{name} is an {role}. Every server on {path} now asks for sign-in.")


def set_password(workspace: Path, name: str) -> None:
    _accounts(workspace).set_password(name, _new_password())
    print(f"{name} has a new password, and is signed out everywhere.")


def set_role(workspace: Path, name: str, role: Role) -> None:
    _accounts(workspace).set_role(name, role)
    print(f"{name} is an {role}.")


def remove(workspace: Path, name: str) -> None:
    _accounts(workspace).remove(name)
    print(f"{name} is removed and signed out. Their saved work stays.")


def show(workspace: Path) -> None:
    for account in _accounts(workspace).all():
        print(f"{account.role:15}{account.name}")


def _accounts(workspace: Path) -> Accounts:
    return Accounts(existing_workspace(workspace).path)


def _new_password() -> str:
    """Never an argument, which others on the machine can see."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    if (password := getpass("Password: ")) != getpass("Again: "):
        raise InputError("The two passwords differ.")
    return password
