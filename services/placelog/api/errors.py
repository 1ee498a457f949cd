"""Every failure as JSON with a cause."""

from msgspec import Struct, json
from starlette.responses import Response

from placelog.runtime.errors import BadInput, Damaged, NotFound, PlacelogError, Unavailable

NAMES = {
    400: "bad-input",
    401: "unauthenticated",
    403: "forbidden",
    404: "not-found",
    405: "wrong-method",
    413: "too-large",
    429: "busy",
    500: "failed",
    503: "unavailable",
}
STATUS_OF: dict[type[PlacelogError], int] = {BadInput: 400, NotFound: 404, Damaged: 500, Unavailable: 503}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}, 503: {"Retry-After": "5"}}


class Problem(Struct, frozen=True):
    error: str
    message: str


class Refusal(PlacelogError):
    """Its message is fit for any caller."""

    def __init__(self, status: int, message: str) -> None:
        Exception.__init__(self, message)  # redaction would garble advice about bearer tokens
        self.status = status


def status_of(error: PlacelogError) -> int:
    if isinstance(error, Refusal):
        return error.status
    return next((status for kind, status in STATUS_OF.items() if isinstance(error, kind)), 500)


def problem_of(error: PlacelogError, trusted: bool) -> Problem:
    """A server's fault may name hosts or quote any object, so only a caller who sees everything is told it."""
    status = status_of(error)
    if status < 500 or trusted or isinstance(error, Refusal):
        return Problem(NAMES[status], str(error))
    cause = "the ledger cannot be read just now" if status == 503 else "the record is damaged"
    return Problem(NAMES[status], f"{cause}; placelog's log has the details")


def problem_response(status: int, message: str) -> Response:
    body = json.encode(Problem(NAMES.get(status, "failed"), message))
    return Response(body, status, _HEADERS.get(status), "application/json")
