"""Showing a URL without its secrets."""

import re

MASK = "***"

_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
_PASSWORD = re.compile(r"(?<=://)([^:/]*):.*@")
_PASSWORD_OPTION = re.compile(
    r"((?:^|[?&,;\s])(?:\w*password|\w+_secret|scram_\w+_key)\s*=)[^&]*", re.IGNORECASE
)
_URL_IN_TEXT = re.compile(r"\b[a-z][a-z0-9+]{0,15}://[^\s'\"<>]+", re.IGNORECASE)


def masked(url: str) -> str:
    """For a user's URL, where the user name and any value in the query may be a credential."""
    address, mark, query = _USERINFO.sub(f"{MASK}@", url.partition("#")[0]).partition("?")
    names = (pair.partition("=") for pair in query.split("&") if pair)
    return address + mark + "&".join(f"{name}={MASK}" if has else MASK for name, has, _ in names)


def masked_in(text: str) -> str:
    return _URL_IN_TEXT.sub(lambda found: masked(found[0]), text)


def without_password(url: str) -> str:
    """For a server's URL, which stays usable as a setting if it has no password."""
    # Options first, since an @ in one would be taken for the end of the password.
    return _PASSWORD.sub(rf"\1:{MASK}@", _PASSWORD_OPTION.sub(rf"\1{MASK}", url))
