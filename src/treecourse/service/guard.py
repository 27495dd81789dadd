"""What every request passes through: the checks on the way in, and the headers on the way out."""

import base64
import hashlib
import re
import traceback
from importlib.resources import files

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treecourse.printing import remark
from treecourse.service.access import Access
from treecourse.service.bodies import read_body
from treecourse.service.refusals import RequestRefused


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._headers = [(name.encode(), value.encode()) for name, value in _headers().items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._headers]
            await send(message)

        try:
            headers, path = Headers(scope=scope), scope["path"]
            self._access.check(headers, path in ("/", "/health") or path.startswith("/static/"))
            if scope["method"] == "POST":
                unread.append({"type": "http.request", "body": await read_body(headers, receive)})
            return await self._app(scope, replay, send_guarded)
        except RequestRefused as refused:
            response = refused.response()
        except Exception as error:
            response = _failed(error).response()
        await response(scope, receive, send_guarded)


def _failed(error: Exception) -> RequestRefused:
    """The error's own message may quote an applicant, so only its place in the code is logged."""
    frames = traceback.extract_tb(error.__traceback__)
    places = "".join(f"\n  {one.filename}:{one.lineno} in {one.name}" for one in frames)
    remark(f"Error: a request failed with {type(error).__name__} at{places}")
    return RequestRefused(500, "This is a bug in treecourse. Please report it, with the log.")


def _headers() -> dict[str, str]:
    # A frame that shows a notice inherits the page's policy, which must so allow its one style.
    notice = (files("treecourse.report") / "templates" / "notice.html").read_text("utf-8")
    [style] = re.findall(r"<style>(.*?)</style>", notice, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return {
        "content-security-policy": (
            f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{digest}'; "
            "connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'"
        ),
        "cache-control": "no-store",
        "cross-origin-opener-policy": "same-origin",
        "cross-origin-resource-policy": "same-origin",
        "referrer-policy": "same-origin",
        "x-content-type-options": "nosniff",
    }
