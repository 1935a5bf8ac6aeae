"""Keeping passwords and tokens out of text that other programs wrote, such as a driver's error."""

import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import quote, unquote

SHORTEST = 4  # hiding anything shorter would shred ordinary words, and so show where it is

# Greedy up to the last @, since a password may hold a bare one.
_PASSWORD = re.compile(r"://[^:/@]*:(.*)@")
_PARAMETER = re.compile(
    r"[?&;][\w.-]*(?:pass|pwd|secret|token|key|sig|auth|credential)[\w.-]*=([^&;#]*)", re.I
)


class Secrets:
    def __init__(self) -> None:
        self._known: set[str] = set()

    def add(self, secret: str) -> None:
        self._known.update(
            form for form in (secret, unquote(secret), quote(secret, safe="")) if len(form) >= SHORTEST
        )
        self.__dict__.pop("_longest_first", None)

    def add_credentials(self, url: str) -> None:
        for secret in _credentials(url):
            self.add(secret)

    def add_whole_url(self, url: str) -> None:
        """A channel's URL is itself a secret, and any long part of it may be the token."""
        self.add_credentials(url)
        for part in (url, *(part for part in re.split(r"[/:@?&=#]", url)[1:] if len(part) >= 12)):
            self.add(part)

    @cached_property
    def _longest_first(self) -> list[str]:
        return sorted(self._known, key=len, reverse=True)

    def hidden(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, "***")
        return text


def _credentials(url: str) -> Iterator[str]:
    yield from _PARAMETER.findall(url)
    for password in _PASSWORD.findall(url):
        # A parser that stops at the first @ takes the rest for a host, and names it in its error.
        yield from (password, *password.split("@"))
