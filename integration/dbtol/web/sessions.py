"""What the cookie holds in place of the token. A new token ends every session."""

import hmac
import secrets
import time
from datetime import datetime, timezone

from attrs import frozen

SESSION_SECONDS = 30 * 24 * 3600


@frozen
class Session:
    id: str
    expires_at: datetime


def new_cookie(token: str) -> str:
    return _signed(f"{secrets.token_hex(16)}.{int(time.time()) + SESSION_SECONDS}", token)


def session_in(cookie: str, token: str) -> Session | None:
    """None unless it was made with this token, and has not expired."""
    content = cookie.rpartition(".")[0]
    if not hmac.compare_digest(cookie.encode(), _signed(content, token).encode()):
        return None
    session_id, expiry = content.split(".")
    return Session(session_id, datetime.fromtimestamp(int(expiry), timezone.utc)) if int(expiry) > time.time() else None


def _signed(content: str, token: str) -> str:
    return f"{content}.{hmac.new(token.encode(), f'dbt-ol session 2 {content}'.encode(), 'sha256').hexdigest()}"
