"""A request's body, within a limit."""

from fastapi import HTTPException, Request

LARGEST_BODY = 256 * 1024


async def limited_body(request: Request) -> bytes:
    refusal = HTTPException(413, f"the body is larger than {LARGEST_BODY // 1024} KB")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise refusal
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY:
            raise refusal
    return bytes(body)
