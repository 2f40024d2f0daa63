"""Keeps other sites' pages away from the server, and other sites' content out of its page."""

import re
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # a tunnel may change the port
MAX_BODY = 1 << 20
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    headers = request.headers
    host = headers.get("host", "").lower()
    foreign = not LOOPBACK.fullmatch(host) or headers.get("origin") not in (None, f"http://{host}")
    # Another site may link to the page, but its own requests carry no Origin if they are GETs.
    foreign |= request.scope["path"] != "/" and headers.get("sec-fetch-site", "").endswith("-site")
    if foreign:
        response: Response = JSONResponse({"error": "Open this at http://127.0.0.1 only."}, 403)
    elif "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY:
        response = JSONResponse({"error": "A request needs a length of at most 1 MB."}, 413)
    else:
        response = await answer(request)
    response.headers.update(HEADERS)
    return response
