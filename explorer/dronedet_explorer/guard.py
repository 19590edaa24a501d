"""Requests that Gradio would answer, and that this server must not."""

import re

from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

CALLS_NOBODY = "The explorer fetches nothing from other addresses."
_FETCHES = re.compile(r"/proxy=|/file[=/]\w+://")


def guards(host: str, has_password: bool) -> list[Middleware]:
    """With no password, a web site that points its own name at this computer is turned away."""
    names = ["*"] if has_password else [host, "127.0.0.1", "localhost"]
    return [Middleware(TrustedHostMiddleware, allowed_hosts=names), Middleware(_fetching_nothing)]


def _fetching_nothing(app: ASGIApp) -> ASGIApp:
    """Gradio relays any web address that is asked for as a file."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        refused = _FETCHES.search(scope.get("path", ""))
        await (PlainTextResponse(CALLS_NOBODY, 403) if refused else app)(scope, receive, send)

    return guarded
