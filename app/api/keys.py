"""Who may call. This is decided from the headers, before any of the body is read."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from fastapi import Response

from app.api.problems import refusal

_OPEN_PATHS = frozenset({"/", "/docs", "/health", "/ready"})
_OPEN_FOLDERS = ("/static/", "/swagger/")
_PROXY_HEADERS = frozenset(
    {
        *(b"forwarded", b"via", b"x-real-ip", b"cf-connecting-ip", b"true-client-ip"),
        *(b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-forwarded-server"),
    }
)
_LOOPBACK_NAME = re.compile(
    rb"(?:https?://)?(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?", re.IGNORECASE
)
_NO_KEY_SET = (
    "no API key is set, so only direct callers on this machine are answered; start the service "
    "with PROPENSITY_API_KEYS=<a long secret> and send the secret in the X-API-Key header"
)


class Keys:
    def __init__(self, keys: Sequence[bytes]) -> None:
        self._digests = [_digest(key) for key in keys]

    def objection(self, path: str, client: str, headers: Mapping[bytes, bytes]) -> Response | None:
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return None
        if not self._digests:
            return None if _is_local(client, headers) else refusal(403, _NO_KEY_SET)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = headers.get(b"x-api-key") or (token if scheme.lower() == b"bearer" else b"")
        if not offered:
            return refusal(401, "send an API key in the X-API-Key header or as a bearer token")
        # Digests have one length and every key is tried, so the time taken tells nothing.
        digest = _digest(offered.strip())
        matches = sum(hmac.compare_digest(digest, known) for known in self._digests)
        return None if matches else refusal(401, "the API key is not valid")


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()


def _is_local(client: str, headers: Mapping[bytes, bytes]) -> bool:
    """The Host and Origin checks keep out web pages, which reach loopback through a browser."""
    host = headers.get(b"host", b"")
    return bool(
        _is_loopback(client)
        and _LOOPBACK_NAME.fullmatch(host)
        and _LOOPBACK_NAME.fullmatch(headers.get(b"origin", host))
        and _PROXY_HEADERS.isdisjoint(headers)
    )


@lru_cache(maxsize=64)
def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
