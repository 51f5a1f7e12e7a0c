"""What says where a server is, and how its password is kept out of all that we show."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")  # SQLAlchemy's name a driver too
_KEYWORDS = re.compile(r"\s*(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=")
# The first reaches to the last @, since a password may have been written without its escapes.
_PASSWORDS = (
    re.compile(r"(?<=://)([^:/]*):(?!\d+/)(.*)(?=@)", re.DOTALL),
    re.compile(r"(?<=://)([^:/]*):(\d+/[^?]*)(?=@)"),
    re.compile(r"([?&])(?:ssl)?password=([^&]*)"),
    re.compile(r"(?<![?&\w])()(?:ssl)?password\s*=\s*('(?:\\.|[^'\\])*'?|(?:\\.|\S)*)"),
)


def is_url(text: object) -> bool:
    """Or libpq's other form, `host=... dbname=...`."""
    return isinstance(text, str) and bool(_SCHEME.match(text) or _KEYWORDS.match(text))


def without_passwords(text: str) -> str:
    for pattern in _PASSWORDS:
        text = pattern.sub(r"\1", text)
    return text


class Url:
    """It prints without its password."""

    def __init__(self, text: str) -> None:
        self.secret = "postgresql://" + text[scheme.end() :] if (scheme := _SCHEME.match(text)) else text

    def __repr__(self) -> str:
        return without_passwords(self.secret).replace("?&", "?").replace("&&", "&").rstrip("?& ")

    def scrub(self, message: str) -> str:
        """libpq quotes what it cannot read, and may have taken a part of the password for a host or a port."""
        passwords = [found[2] for pattern in _PASSWORDS for found in pattern.finditer(self.secret)]
        if not passwords:
            return message
        if not re.search(r'connection to server (at|on socket) "[^"@]*"', message):
            return re.sub(r'".*"', '"..."', message, flags=re.DOTALL)
        pieces = {
            piece for text in passwords for piece in (text, unquote(text), *re.split(r"[@/:?,']", text))
        }
        for piece in sorted(filter(None, pieces), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "...", message)
        return message


def hide_in(message: str, urls: Iterable[Url]) -> str:
    """A URL that was given in the wrong place may come back in a message, perhaps as a literal."""
    for text in (url.secret.split("://")[-1] for url in urls if without_passwords(url.secret) != url.secret):
        for spelt in (text, text.replace("'", "''"), repr(text)[1:-1]):
            message = message.replace(spelt, "...")
    return message
