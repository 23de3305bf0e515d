"""Who is signed in. Tokens are held in memory alone, so a restart signs everyone out."""

import asyncio
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

from cachetools import TTLCache
from starlette.exceptions import HTTPException

from gliomark.workspace.accounts import Account, Accounts, key_of

LIFETIME_SECONDS = 12 * 3600
CHALLENGE = {"www-authenticate": "Bearer"}
_ATTEMPTS, _PAUSE_SECONDS = 5, 300
# More than the passwords that can be tried in one pause, so that no count is pushed out early.
_REMEMBERED = 100_000


class Sessions:
    def __init__(self, accounts: Accounts, *, required: bool) -> None:
        self._accounts, self._required = accounts, required or accounts.exist()
        self._tokens = TTLCache[str, Account](_REMEMBERED, LIFETIME_SECONDS)
        self._failures = TTLCache[tuple[str, str], int](_REMEMBERED, _PAUSE_SECONDS)
        self._lock = threading.Lock()
        # One password at a time, and off the threads that serve annotators.
        self._checker = ThreadPoolExecutor(1)

    @property
    def required(self) -> bool:
        """From the first account on, until the server ends, even if the accounts go missing."""
        self._required = self._required or self._accounts.exist()
        return self._required

    async def sign_in(self, name: str, password: str, address: str) -> str:
        """A new token."""
        account = await asyncio.wrap_future(
            self._checker.submit(self._check, name, password, address)
        )
        with self._lock:
            self._tokens[token := secrets.token_urlsafe(32)] = account
        return token

    def sign_out(self, token: str) -> None:
        with self._lock:
            self._tokens.pop(token, None)

    def account(self, token: str) -> Account | None:
        """As it is now. A token ends with the password that it was given for."""
        with self._lock:
            then = self._tokens.get(token)
        now = self._accounts.get(then.name) if then else None
        return now if then and now and now.scrypt == then.scrypt else None

    def _check(self, name: str, password: str, address: str) -> Account:
        failures = self._failures.get(key := (key_of(name), address), 0)
        if failures >= _ATTEMPTS:
            raise HTTPException(
                429,
                f"Too many wrong passwords. Try again in {_PAUSE_SECONDS // 60} minutes.",
                {"retry-after": str(_PAUSE_SECONDS)},
            )
        if (account := self._accounts.verified(name, password)) is None:
            self._failures[key] = failures + 1
            raise HTTPException(401, "The name or the password is wrong.", CHALLENGE)
        self._failures.pop(key, None)
        return account
