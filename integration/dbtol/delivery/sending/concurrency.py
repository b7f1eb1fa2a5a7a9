"""How many requests a backend can take at once."""

# Answers should come within this share of the timeout, since a request that times out may be stored all the same.
_SHARE_OF_TIMEOUT = 0.4
# For each answer, once the backend has failed under several requests.
_CAUTIOUS_STEP = 0.125


class ConcurrencyLimit:
    """Starts at one, grows with each quick answer, and falls when answers are slow or requests fail."""

    def __init__(self, most: int, timeout: float) -> None:
        self._most = most
        self._target_seconds = timeout * _SHARE_OF_TIMEOUT
        self._limit = 1.0
        self._step = 1.0

    @property
    def value(self) -> int:
        return int(self._limit)

    def answered(self, seconds: float, concurrency: int) -> None:
        """`concurrency` counts the requests that were in flight when this one began, itself included."""
        # As many as would be answered in time if the backend had only one writer.
        safe = concurrency * self._target_seconds / max(seconds, 1e-6)
        if seconds > self._target_seconds:
            self._limit = max(1.0, min(self._limit, safe))
        elif 2 * concurrency >= self.value:  # A limit that is not in use has not been tried.
            self._limit = max(self._limit, min(self._limit + self._step, safe, self._most))

    def failed(self, concurrency: int) -> None:
        self._limit = max(1.0, min(self._limit, concurrency / 2))
        if concurrency > 1:
            self._step = _CAUTIOUS_STEP
