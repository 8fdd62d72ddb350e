"""The Countersign guard: a tool runs only once the gateway has released the call.

    @countersign.guard
    def refund_order(order_id: str, amount: float) -> dict[str, float]: ...

    with countersign.relayed("assistant", request.headers) as run:
        tools = run.discover([refund_order])
        with countersign.tool_call(call.id):
            refund_order(**call.arguments)

One file on the standard library, for Python 3.10 and later. Copy it into your project.
"""

import asyncio
import copy
import dataclasses
import functools
import http.client
import inspect
import json
import logging
import math
import os
import random
import re
import ssl
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import (
    Any,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)
from urllib.parse import urlsplit
from uuid import UUID, uuid4

__all__ = [
    "ApprovedCall",
    "CallDeferredError",
    "CallDeniedError",
    "CountersignBaseError",
    "CountersignError",
    "DeferredCall",
    "EditedCallError",
    "NotResumableError",
    "OutputWithheldError",
    "Run",
    "RunScope",
    "attach",
    "current_call_id",
    "current_run",
    "guard",
    "relayed",
    "resume",
    "tool_call",
]

_Json: TypeAlias = "bool | int | float | str | list[_Json] | dict[str, _Json] | None"
_Arguments: TypeAlias = dict[str, Any]
_T = TypeVar("_T")
_Tool = TypeVar("_Tool", bound=Callable[..., Any])

_log = logging.getLogger("countersign")


@dataclasses.dataclass(frozen=True)
class DeferredCall:
    """A call whose run went on without the answer. `resume` takes its `resume_id`."""

    call_id: str
    authorization_id: str
    expires_at: str
    resume_id: str


@dataclasses.dataclass(frozen=True)
class ApprovedCall:
    """A deferred call that has every approval. `input` is the JSON that was approved."""

    call_id: str
    tool_call_id: str
    tool: str
    input: Any


# Errors


class CountersignBaseError(Exception):
    """The base class of this module's errors. `__cause__` is the error that one wraps."""


class CountersignError(CountersignBaseError):
    """The guard is misconfigured, or the gateway refused a request or could not be reached."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class NotResumableError(CountersignError):
    """`state` is "pending", "denied" or "claimed". Only a pending call is worth trying again."""

    def __init__(self, state: str, message: str) -> None:
        super().__init__("conflict", message)
        self.args = (state, message)
        self.state = state


class CallDeniedError(CountersignBaseError):
    """The tool did not run. `str(error)` is the JSON that the model should get."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, reason)
        self.code = code
        self.reason = reason
        self.result = {"authorized": False, "reason": reason}

    def __str__(self) -> str:
        return _to_text(self.result)


class CallDeferredError(CallDeniedError):
    """The tool has not run, and its approval request stays open. Treat it as any denial."""

    def __init__(self, call: DeferredCall) -> None:
        reason = (
            "this call is waiting for approval and has not run; "
            "it will run if it is approved, so do not retry it now"
        )
        super().__init__("approval_required", reason)
        self.args = (call,)
        self.call = call
        self.result = {"authorized": False, "pending": True, "reason": reason}


class OutputWithheldError(CountersignBaseError):
    """The tool ran under a redaction, and what it returned or raised cannot be shown."""

    def __init__(self, tool_failed: bool) -> None:
        super().__init__(tool_failed)
        self.tool_failed = tool_failed

    def __str__(self) -> str:
        what = "failed, and its error" if self.tool_failed else "ran, but its output"
        return f"the tool {what} was withheld because it could not be redacted"


class EditedCallError(CountersignBaseError):
    """The tool ran with edited arguments and raised `__cause__`. `str(error)` is for the model."""


_RUN_ENDED = ("run_ended", "the run ended before this call was authorized")
_DENIAL_CODES = {
    "invalid_input": "invalid_input",
    "too_large": "invalid_input",
    "forbidden": "no_permission",
    "conflict": "already_released",
    "not_found": "capability_unavailable",
    "invalid_policy": "capability_unavailable",
    "capability_unavailable": "capability_unavailable",
}


def _denial_for(error: CountersignError) -> CallDeniedError:
    if error.code == "unauthorized":  # A run token lives as long as its run.
        return CallDeniedError(*_RUN_ENDED)
    if code := _DENIAL_CODES.get(error.code):
        return CallDeniedError(code, error.message)
    doubt = "the tool did not run, and it is not known whether the gateway had released it"
    return CallDeniedError("unavailable", f"{error.message}; {doubt}")


# Values as JSON

_MAX_SAFE_INTEGER = 2**53 - 1
_SURROGATE = re.compile("[\ud800-\udfff]")


def _to_text(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def _json_form(value: Any, path: str, *, exact: bool = True) -> _Json:
    """Raises ValueError for what JSON would misrepresent. An output need not be `exact`."""
    if isinstance(value, Enum):
        value = value.value
    elif isinstance(value, date):
        value = value.isoformat()
    elif isinstance(value, Decimal | UUID):
        value = str(value)
    elif hasattr(value, "model_dump"):  # Pydantic's own JSON mode would turn NaN into null.
        value = value.model_dump(by_alias=True)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}

    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise ValueError(f"{path} has a key that is not a string")
        return {key: _json_form(item, f"{path}.{key}", exact=exact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if hasattr(value, "_asdict"):  # As a list, it would hide its fields from a redaction.
            return _json_form(value._asdict(), path, exact=exact)
        return [_json_form(item, f"{path}.{at}", exact=exact) for at, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        if not exact:
            return None
        raise ValueError(f"{path} is not a finite number")
    if exact and isinstance(value, int | float) and abs(value) > _MAX_SAFE_INTEGER:
        raise ValueError(f"{path} is past 2^53 - 1, which JSON cannot carry; send it as a string")
    if exact and isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(f"{path} holds half of a surrogate pair")
    if value is None or isinstance(value, int | float | str):
        return value
    raise ValueError(f"{path} is of type {type(value).__name__}, which JSON cannot carry")


def _says(value: object, released: _Json) -> bool:
    """Compares as JSON does: 1 is 1.0, and is not True."""

    def canonical(item: object) -> str:
        text = json.dumps(_json_form(item, "input"))
        return json.dumps(json.loads(text, parse_int=float), sort_keys=True)

    try:
        return canonical(value) == canonical(released)
    except (ValueError, RecursionError):
        return False


def _to_run(original: Any, released: _Json) -> Any:
    """What was released, in the original's types. It differs after an edit or a mutation."""
    if _says(original, released):
        return original
    kind: Any = type(original)
    if released is None:
        return None
    if hasattr(kind, "model_validate"):
        return kind.model_validate(released)
    if isinstance(original, date):
        return kind.fromisoformat(released)
    if isinstance(original, Decimal | UUID):
        return kind(str(released))
    if isinstance(original, Enum):
        return kind(released)
    if isinstance(released, list) and isinstance(original, list | tuple) and original:
        last = len(original) - 1
        return [_to_run(original[min(at, last)], item) for at, item in enumerate(released)]
    if isinstance(released, dict) and isinstance(original, Mapping):
        return {key: _to_run(original.get(key), item) for key, item in released.items()}
    if isinstance(released, dict) and dataclasses.is_dataclass(original):
        return kind(**{key: _to_run(getattr(original, key), v) for key, v in released.items()})
    return released


def _revived(hint: Any, approved: Any) -> Any:
    """An approved value in the type that its parameter declares, if it then still says the same."""
    with suppress(Exception):  # A type may refuse the value in any way.
        for value in _conversions(hint, approved):
            if _says(value, approved):
                return value
    return approved


def _conversions(hint: Any, value: Any) -> Iterator[Any]:
    origin, args = get_origin(hint), get_args(hint)
    if origin in (list, tuple) and isinstance(value, list):
        yield origin(_revived(args[0], item) for item in value)
    elif origin is dict and isinstance(value, dict):
        yield {key: _revived(args[1], item) for key, item in value.items()}
    elif origin is not None:  # A union, such as `date | None`.
        yield from (it for arg in args if (it := _revived(arg, value)) is not value)
    elif hasattr(hint, "model_validate"):
        with suppress(ValueError):
            yield hint.model_validate(value)
        yield hint.model_construct(**value)  # Its validators have changed the value once already.
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = get_type_hints(hint)
        yield hint(**{key: _revived(hints.get(key), item) for key, item in value.items()})
    elif issubclass(hint, date):
        yield hint.fromisoformat(value)
    elif issubclass(hint, Decimal | UUID | Enum):
        yield hint(value)


# Redaction

_WITHHELD = object()
_MCP_PARTS = ("text", "image", "audio", "resource", "resource_link")
_MCP_WRAPPER = "result"  # Where the official server puts an output that is not an object.


@dataclasses.dataclass
class _Number:
    """A number in JSON text, as it was written."""

    text: str


def _redacted(output: object, fields: list[str]) -> object:
    """Works on the JSON form, so no property or shared reference can bring a field back."""
    try:
        return _redact(_json_form(output, "output", exact=False), fields)
    except Exception:
        return _WITHHELD


def _redact(output: Any, fields: list[str]) -> object:
    if _is_prose(output):  # It has no fields to remove, and may say the same thing in words.
        return _WITHHELD
    if isinstance(output, str):
        redacted = _redact(_embedded(output), fields)
        return _WITHHELD if redacted is _WITHHELD else _embed(redacted)
    if _are_mcp_parts(output):  # A tool may pass on an MCP result's `content` alone.
        return _without(output, fields + _under("text", fields))
    is_mcp = isinstance(output, dict) and _are_mcp_parts(output.get("content"))
    if is_mcp and (output["content"] or "structuredContent" in output):
        output = _redact_mcp_result(output, fields)
    return _WITHHELD if output is _WITHHELD else _without(output, fields)


def _are_mcp_parts(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(part, dict) and part.get("type") in _MCP_PARTS for part in value
    )


def _redact_mcp_result(result: dict[str, Any], fields: list[str]) -> object:
    """MCP sends an output twice, as text and as data. A path into either copy applies to both."""
    texts = [part.get("text", "") if part["type"] == "text" else "" for part in result["content"]]
    data = result.get("structuredContent")
    members = data if isinstance(data, dict) else {}
    text_keys, data_keys = _keys(texts), _keys(data)
    is_wrapped = data_keys == {_MCP_WRAPPER} and _MCP_WRAPPER not in text_keys
    unwrapped = members.get(_MCP_WRAPPER, data) if is_wrapped else data
    if _is_prose(texts) or _is_prose(unwrapped):
        return _WITHHELD
    # If a field holds all that the text says, no part of the text can stay.
    if text_keys and any(f not in text_keys and _keys(members.get(f)) == text_keys for f in fields):
        return _WITHHELD

    paths = [
        *fields,
        *(_under(_MCP_WRAPPER, fields) if is_wrapped else []),
        *_rebased(fields, data_keys, text_keys),
        *_rebased(fields, text_keys, data_keys),
    ]
    # Copies of different shapes are wrapped in some other way, so a path may start at any depth.
    is_aligned = not text_keys or not data_keys or text_keys == _keys(unwrapped)
    anywhere = [] if is_aligned else paths
    # Clients add copies under names of their own, such as `data` and `structured_content`.
    known = ("content", "structuredContent", "_meta")
    redacted = _without({key: result[key] for key in result if key not in known}, paths, paths)
    redacted["content"] = [{"type": "text", "text": _without(t, paths, anywhere)} for t in texts]
    if "structuredContent" in result:
        redacted["structuredContent"] = _without(data, paths, anywhere)
    return redacted


def _rebased(fields: list[str], source: set[str], target: set[str]) -> Iterator[str]:
    """Paths that start in a wrapper which only one copy has, as they read in the other copy."""
    for steps in (field.split(".") for field in fields):
        start = next((at for at, step in enumerate(steps) if step in target), 0)
        if start > 0 and steps[0] in source:
            yield ".".join(steps[start:])


def _keys(value: object) -> set[str]:
    """The keys with which a path into this value can start."""
    if isinstance(value, str):
        return _keys(_embedded(value))
    if isinstance(value, list):
        return {key for item in value for key in _keys(item)}
    return set(value) if isinstance(value, dict) else set()


def _under(key: str, fields: list[str]) -> list[str]:
    return [f"{key}.{field}" for field in fields]


def _without(value: object, fields: list[str], anywhere: Collection[str] = ()) -> Any:
    """Dotted paths pass through lists, and through text that holds JSON.

    `fields` start at this value. `anywhere` start at each value inside it.
    """
    if not fields:
        return value
    if isinstance(value, list):
        return [_without(item, fields, anywhere) for item in value]
    if isinstance(value, str):
        if (embedded := _embedded(value)) is not None:
            return _embed(_without(embedded, fields, anywhere))
        # An object that was cut short, or printed by `repr`, may still hold the field.
        return None if "{" in value else value
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        # A key may itself hold dots, so it is compared with the path's text and not with its steps.
        if not any(key == field or key.startswith(f"{field}.") for field in fields):
            below = [field[len(key) + 1 :] for field in fields if field.startswith(f"{key}.")]
            kept[key] = _without(item, [*below, *anywhere], anywhere)
    return kept


def _is_prose(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_is_prose, value))
    if not isinstance(value, str):
        return False
    embedded = _embedded(value)
    return embedded is None or _is_prose(embedded)


def _embedded(text: str) -> object:
    """What the text holds as JSON, if that is more than one plain value."""
    try:
        source = text.strip().removeprefix("\ufeff")
        # `int` refuses NaN and Infinity, which are not JSON.
        value = json.loads(source, parse_int=_Number, parse_float=_Number, parse_constant=int)
    except ValueError:
        return None
    if isinstance(value, str):  # JSON that was serialized twice is a string which holds it.
        return None if _embedded(value) is None else value
    return value if isinstance(value, dict | list) else None


def _embed(value: object) -> str:
    """The reverse of `_embedded`. `json.dumps` has no way to write a number as given."""
    if isinstance(value, list):
        return "[" + ",".join(map(_embed, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_to_text(k)}:{_embed(item)}" for k, item in value.items()) + "}"
    return value.text if isinstance(value, _Number) else _to_text(value)


# The gateway

_MAX_WAIT_SECONDS = 25
_MAX_REQUEST_BYTES = 4 * 1024 * 1024
_tls_context = functools.cache(ssl.create_default_context)


_PROGRAM_KEY_PREFIX = "csk_"


def _setting(option: str, given: str | None, variable: str) -> str:
    if value := given or os.environ.get(variable):
        return value
    message = f'the guard needs {variable}: set it, or pass the option "{option}"'
    raise CountersignError("capability_unavailable", message)


def _field(body: object, name: str, kind: type[_T]) -> _T:
    if isinstance(body, dict) and name in body and isinstance(value := body[name], kind):
        return value
    message = "the gateway's reply was not well formed; check COUNTERSIGN_URL"
    raise CountersignError("unavailable", message)


class _Gateway:
    """Uses `http.client`, which follows no redirect: another host must never release a call."""

    def __init__(self, url: str | None, token: str | None, key: str | None = None) -> None:
        self.url = _setting("url", url, "COUNTERSIGN_URL")
        if not re.fullmatch(r"https?://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d+)?(/[!-~]*)?", self.url):
            message = "COUNTERSIGN_URL must be an http or https URL without credentials"
            raise CountersignError("capability_unavailable", message)
        self._headers = {
            **({} if token is None else {"Authorization": f"Bearer {token}"}),
            "Content-Type": "application/json",
            "User-Agent": "countersign-python",
            **({"Countersign-Backend-Key": key} if key else {}),
        }
        # The library's own error would quote the value.
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            message = "the token or key holds a character that no header can"
            raise CountersignError("unauthorized", message)

    def send(
        self,
        route: str,
        body: object = None,
        *,
        timeout: float = 5,
        patience: float = 3,
        retry_until: float | None = None,
        stopped: Callable[[], bool] = lambda: False,
    ) -> object:
        """Repeats a request for `patience` seconds, and in any case until `retry_until`."""
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        if data and len(data) > _MAX_REQUEST_BYTES:
            raise CountersignError("too_large", "the request is larger than the limit of 4 MiB")
        give_up_at, backoff = 0.0, 0.1
        while True:
            started_at = time.time()
            cause: Exception | None = None
            try:
                status, reply = self._exchange(route, data, timeout)
            except (OSError, http.client.HTTPException) as error:
                status, reply, cause = 0, None, error
            # During downtime a proxy may answer in the gateway's place, with any status.
            is_foreign = retry_until is not None and not (
                isinstance(reply, dict) and ("status" if status == 200 else "error") in reply
            )
            if 200 <= status < 300 and not is_foreign:
                return reply
            # A request that waits at the gateway may have been sound until just now.
            give_up_at = give_up_at or (
                max(time.time() + patience, retry_until) if retry_until else started_at + patience
            )
            passing = is_foreign or status in (0, 408, 429) or status >= 500
            left = give_up_at - time.time()
            if not passing or left <= 0:
                raise self._error(status, reply, passing) from cause
            # Jitter, so that the calls that a restart cut off do not all come back at once.
            time.sleep(min(backoff * random.uniform(0.5, 1), left))
            backoff = min(backoff * 2, 2)
            if stopped():
                raise self._error(status, reply, passing) from cause

    def _exchange(self, route: str, data: bytes | None, timeout: float) -> tuple[int, object]:
        method, path = route.split()
        url = urlsplit(self.url)
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=timeout, context=_tls_context())
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=timeout)
        )
        try:
            connection.request(method, url.path.rstrip("/") + path, data, self._headers)
            response = connection.getresponse()
            text = response.read()
        finally:
            connection.close()
        with suppress(ValueError):
            return response.status, json.loads(text)
        return response.status, None

    @staticmethod
    def _error(status: int, reply: object, passing: bool) -> CountersignError:
        match reply:
            case {"error": {"message": str(message), "details": {"state": str(state)}}}:
                return NotResumableError(state, message)
            case {"error": {"code": str(code), "message": str(message)}}:
                return CountersignError(code, message)
        if passing:
            return CountersignError("unavailable", "the gateway could not be reached")
        problem = f"must be the gateway's own address, but it answered HTTP {status}"
        return CountersignError("capability_unavailable", f"COUNTERSIGN_URL {problem}")


async def _in_thread(work: Callable[[], _T]) -> _T:
    """On a thread of its own: in a pool, parked calls would leave none for a free call."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()  # So it is done even if nobody waits for it any more.

    def settle() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=settle, name="countersign", daemon=True).start()
    return await asyncio.wrap_future(future)


# One execution of a call

_EDIT_NOTE = "a person changed the arguments before allowing this call; `input` is what ran"
_UNREPORTABLE = "the tool's output is too large or has no JSON form, so it is not shown"


@contextmanager
def _looking_up_facts() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The model reads the reason, and an error's text can quote a query or a secret.
        reason = "the facts about this call could not be looked up"
        raise CallDeniedError("unavailable", reason) from error


def _look_up(facts: Callable[[_T], Any], input: _T) -> _Json:
    with _looking_up_facts():
        return _json_form({**facts(input)}, "facts")


async def _alook_up(facts: Callable[[_T], Any], input: _T) -> _Json:
    with _looking_up_facts():
        found = facts(input)
        return _json_form({**(await found if inspect.isawaitable(found) else found)}, "facts")


class _Attempt:
    """Every step blocks. `Run.call` takes them in turn, and `Run.acall` takes them off the loop."""

    def __init__(self, run: "Run", tool: str, given: object, call_id: str | None) -> None:
        call_id = _call_id.get() if call_id is None else call_id
        if call_id is None and run.id is None:
            raise CountersignError(
                "capability_unavailable",
                f'"{tool}" needs the id that its call has in the stream: call it inside '
                "`with countersign.tool_call(id):`, or give its guard a `call_id`",
            )
        self._run, self._tool, self._given = run, tool, given
        self._id = str(uuid4())
        self.call_id = f"call_{self._id}"  # A gateway of 0.1.0 sends none of its own.
        self._abandoned = False
        self._status = "parked"
        self._deadline: float | None = None
        self.edit: dict[str, _Json] = {}
        self._released: _Json = None
        self._fields: list[str] = []
        self.request: dict[str, _Json] = {
            "tool": tool,
            "toolCallId": f"call_{uuid4().hex}" if call_id is None else call_id,
            "attempt": self._id,
            "honours": ["redact"],
            "canDefer": True,
        }
        try:
            self.request["input"] = _json_form(given, "input")
        except ValueError as error:
            raise CallDeniedError("invalid_input", str(error)) from error
        except RecursionError as error:
            raise CallDeniedError("invalid_input", "input is cyclic or too deep") from error

    def await_release(self) -> bool:
        """True once the call may run, and False if an edit needs its facts. Raises a denial."""
        try:
            decision = self._await_decision()
            self._status = _field(decision, "status", str)
            if self._status == "parked":
                edited = _field(decision, "edited", dict)
                self._released = cast(_Json, _field(edited, "input", object))
                return False
            if self._status == "deferred":
                names = ("callId", "authorizationId", "expiresAt", "resumeId")
                call = DeferredCall(*(_field(decision, name, str) for name in names))
                self._run.deferred.append(call)
                raise CallDeferredError(call)
            if self._status != "allowed":
                raise CallDeniedError(
                    _field(decision, "code", str), _field(decision, "reason", str)
                )
            self.call_id = cast(_Arguments, decision).get("callId", self.call_id)
            self._released = cast(_Json, _field(decision, "input", object))
            for obligation in _field(decision, "obligations", list):
                if _field(obligation, "kind", str) != "redact":
                    problem = "has an obligation that this guard cannot carry out; upgrade it"
                    raise CountersignError("capability_unavailable", f'"{self._tool}" {problem}')
                self._fields += _field(obligation, "fields", list)
        except CountersignError as error:
            if self._abandoned:  # The first cancel may have overtaken the submission.
                self._withdraw(CallDeniedError(*_RUN_ENDED))
            denial = CallDeniedError(*_RUN_ENDED) if self._stopped() else _denial_for(error)
            raise denial from error
        if not _says(self.request["input"], self._released):
            self.edit = {"edited": True, "note": _EDIT_NOTE, "input": self._released}
        return True

    def _await_decision(self) -> object:
        wait = 0
        while not self._stopped():
            next_poll_at = time.monotonic() + (0.25 if wait else 0)
            decision = self._ask(wait)
            if _field(decision, "status", str) != "parked":
                return decision
            with suppress(ValueError):
                expires_at = _field(decision, "expiresAt", str).replace("Z", "+00:00")
                self._deadline = datetime.fromisoformat(expires_at).timestamp()
            if "facts" in self.request and "edited" in cast(_Arguments, decision):
                return decision
            wait = _MAX_WAIT_SECONDS
            time.sleep(max(0, next_poll_at - time.monotonic()))
        raise CountersignError(*_RUN_ENDED)

    def _ask(self, wait: int) -> object:
        """Only a healthy connection is held, or a silent one would look like a person thinking."""
        send = functools.partial(self._run._gateway.send, "POST /v1/run/calls")
        if wait:
            with suppress(CountersignError):
                decision = send({**self.request, "waitSeconds": wait}, timeout=wait + 5, patience=0)
                _field(decision, "status", str)
                return decision
        # With the longest backoff, this stays well under the 30 s that a silent guard is given.
        body = {**self.request, "waitSeconds": 0}
        return send(body, timeout=10, patience=6, retry_until=self._deadline, stopped=self._stopped)

    def _stopped(self) -> bool:
        return self._abandoned or self._run._has_ended()

    def give_up(self, error: BaseException) -> None:
        """Tells the gateway that the attempt will never execute."""
        self._abandoned = True
        denial = error if isinstance(error, CallDeniedError) else CallDeniedError(*_RUN_ENDED)
        if self._status == "allowed":
            # The person has seen the call allowed, and must learn that it did not run.
            self._report(denial.result, is_error=True)
        elif self._status not in ("denied", "deferred"):
            self._withdraw(denial)

    def _withdraw(self, denial: CallDeniedError) -> None:
        """A cancel does not undo a release that is on its way, so the denial is also reported."""
        send = functools.partial(self._run._gateway.send, timeout=1, patience=1)
        body = {"attempt": self._id}
        with suppress(CountersignError):
            send("POST /v1/run/cancel", body)
        with suppress(CountersignError):
            send("POST /v1/run/results", {**body, "output": denial.result, "isError": True})

    def set_facts(self, facts: _Json) -> None:
        self.request |= {"facts": facts, "refreshesFacts": True}

    def refresh_facts(self, facts: _Json) -> None:
        self.request["edited"] = {"input": self._released, "facts": facts}

    def has_stale_facts(self) -> bool:
        return bool(self.edit) and "edited" not in self.request

    def confirm(self, facts: _Json) -> None:
        """A 0.1.0 gateway decides an edit on the submitted input's facts, so they must hold."""
        if not _says(self.request["facts"], facts):
            raise CallDeniedError(
                "approval_required",
                f"a person changed the arguments to {_to_text(self._released)}, which have other "
                "facts than those that were decided on, so nothing ran; call again with these "
                "arguments",
            )

    def input_to_run(self) -> Any:
        if self._stopped():
            raise CallDeniedError(*_RUN_ENDED)
        try:
            return _to_run(self._given, copy.deepcopy(self._released))
        except Exception as error:
            reason = "the edited arguments do not fit the tool's types, so nothing ran"
            raise CallDeniedError("invalid_input", reason) from error

    def succeeded(self, output: object) -> object:
        """Reports the result, and returns what the model may see of it."""
        if self._fields:
            output = _redacted(output, self._fields)
        if output is _WITHHELD:
            withheld = OutputWithheldError(tool_failed=False)
            self._report(str(withheld), is_error=False)
            raise self._with_edit(withheld)
        self._report(output, is_error=False)
        return {**self.edit, "output": output} if self.edit else output

    def failed(self, error: BaseException) -> BaseException:
        """Reports a failure, and returns what to raise. An error can quote a secret."""
        self._report("the tool failed", is_error=True)
        if not isinstance(error, Exception):
            return error
        return self._with_edit(OutputWithheldError(tool_failed=True) if self._fields else error)

    def _with_edit(self, error: Exception) -> Exception:
        if not self.edit:
            return error
        edited = EditedCallError(_to_text({**self.edit, "error": str(error)}))
        edited.__cause__ = error
        return edited

    def _report(self, output: object, *, is_error: bool) -> None:
        """Never raises: the tool has run, and its result stands."""

        def post(shown: _Json) -> None:
            body = {"attempt": self._id, "output": shown, "isError": is_error}
            self._run._gateway.send("POST /v1/run/results", body, timeout=2, patience=2)

        try:
            try:
                post(_json_form(output, "output", exact=False))
            except Exception as error:
                if isinstance(error, CountersignError) and error.code == "unavailable":
                    raise
                # The audit log needs the outcome even when the gateway will not take the output.
                post(_UNREPORTABLE)
        except CountersignError as error:
            _log.warning('the result of "%s" was not recorded: %s', self._tool, error)


# Runs

_run: ContextVar["Run | None"] = ContextVar("countersign.run", default=None)
_call_id: ContextVar[str | None] = ContextVar("countersign.call_id", default=None)
_executing: ContextVar[str | None] = ContextVar("countersign.executing", default=None)
_approved: ContextVar[tuple[str, _Arguments] | None] = ContextVar(
    "countersign.approved", default=None
)
_warned: set[str] = set()


@contextmanager
def _holding(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    # Not `reset`, which fails when a server closes a generator from another context.
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)


def _name_of(tool: Any) -> str:
    return tool if isinstance(tool, str) else str(getattr(tool, "name", None) or tool.__name__)


class Run:
    """One turn of an agent, as its backend sees it. `id` is None in a relayed run.

    deferred: the calls that it has deferred so far.
    approved, thread_id: set by `resume`, to the call that it is for and that call's conversation.
    """

    def __init__(
        self, gateway: _Gateway, agent: str, id: str | None = None, parent: "Run | None" = None
    ) -> None:
        self.agent, self.id = agent, id
        self._gateway, self._parent = gateway, parent
        self._ended = False
        self.deferred: list[DeferredCall] = []
        self.approved: ApprovedCall | None = None
        self.thread_id: str | None = None

    def discover(self, tools: Iterable[_T], *, unguarded: Iterable[object] = ()) -> list[_T]:
        """Those of the tools (names, functions, or objects with a `name`) that may be called.

        unguarded: those whose calls will not pass through the guard, such as a provider's own.
        One that the policy gates is left out, and reported as a misconfiguration.
        """
        named = [(_name_of(tool), tool) for tool in tools]
        names = [name for name, _ in named]
        body = {"agent": self.agent, "tools": names, "unguarded": list(map(_name_of, unguarded))}
        catalog = self._gateway.send("POST /v1/run/tools", body)
        for name in _field(catalog, "undeclared", list):
            self._warn_once(name, "until the bundle declares it")
        for name in cast(_Arguments, catalog).get("unguarded", []):
            fix = "run it in the backend, or remove its gates and set runsAt"
            why = f"because the policy gates it and no guard sees its calls; {fix}"
            self._warn_once(name, why)
        listed = {_field(tool, "name", str) for tool in _field(catalog, "tools", list)}
        return [tool for name, tool in named if name in listed]

    def _warn_once(self, tool: str, why: str) -> None:
        warning = f'the tool "{tool}" is hidden {why} under agents.{self.agent}.tools'
        if warning not in _warned:
            _warned.add(warning)
            _log.warning("%s", warning)

    async def adiscover(self, tools: Iterable[_T], *, unguarded: Iterable[object] = ()) -> list[_T]:
        """`discover`, without blocking the event loop."""
        return await _in_thread(lambda: self.discover(tools, unguarded=unguarded))

    def call(
        self,
        tool: str,
        input: _T,
        execute: Callable[[_T], object],
        *,
        call_id: str | None = None,
        facts: Callable[[_T], Any] | None = None,
    ) -> Any:
        """Waits for the call's release, then executes it once. Else raises `CallDeniedError`."""
        attempt = _Attempt(self, tool, input, call_id)
        if facts:
            attempt.set_facts(_look_up(facts, input))
        try:
            while not attempt.await_release():
                assert facts
                attempt.refresh_facts(_look_up(facts, attempt.input_to_run()))
            if facts and attempt.has_stale_facts():
                attempt.confirm(_look_up(facts, attempt.input_to_run()))
            released = attempt.input_to_run()
        except BaseException as error:
            attempt.give_up(error)
            raise
        try:
            # A call that the tool makes in turn is not this call.
            with _holding(_call_id, None), _holding(_executing, attempt.call_id):
                output = execute(released)
        except BaseException as error:
            failure = attempt.failed(error)
        else:
            return attempt.succeeded(output)
        raise failure  # Out here, a withheld error has no `__context__` to give it away.

    async def acall(
        self,
        tool: str,
        input: _T,
        execute: Callable[[_T], Awaitable[object]],
        *,
        call_id: str | None = None,
        facts: Callable[[_T], Any] | None = None,
    ) -> Any:
        """`call` for a coroutine function. A task that is cancelled first never executes it."""
        attempt = _Attempt(self, tool, input, call_id)
        if facts:
            attempt.set_facts(await _alook_up(facts, input))
        try:
            while not await _in_thread(attempt.await_release):
                assert facts
                attempt.refresh_facts(await _alook_up(facts, attempt.input_to_run()))
            if facts and attempt.has_stale_facts():
                attempt.confirm(await _alook_up(facts, attempt.input_to_run()))
            # Nothing is awaited from here to `execute`, so no other task can come in between.
            released = attempt.input_to_run()
        except (Exception, asyncio.CancelledError, KeyboardInterrupt) as error:
            await _in_thread(functools.partial(attempt.give_up, error))
            raise
        try:
            with _holding(_call_id, None), _holding(_executing, attempt.call_id):
                output = await execute(released)
        except BaseException as error:
            failure = await _in_thread(functools.partial(attempt.failed, error))
        else:
            return await _in_thread(lambda: attempt.succeeded(output))
        raise failure

    def run_approved(
        self,
        tools: Iterable[Callable[..., Any]],
        call: Mapping[str, Any] | None = None,
        /,
        **context: Any,
    ) -> Any:
        """Calls whichever of the guarded functions was approved. Await it if that is async.

        call: in a relayed run, an entry of the request's `resume`.
        context: the arguments that a framework would fill in.
        """
        approved = self.approved if call is None else _approved_call(dict(call))
        tool = next((it for it in tools if approved and _name_of(it) == approved.tool), None)
        if approved is None or tool is None:
            problem = "needs a run from `resume`, and the approved call's tool among its tools"
            raise CountersignError("capability_unavailable", f"run_approved {problem}")
        filled = getattr(tool, "_countersign_context", None)
        if filled is None:  # It would run with no claim, and so each time that it is resumed.
            problem = f'"{approved.tool}" is not guarded; decorate it with @countersign.guard'
            raise CountersignError("capability_unavailable", problem)
        hints: _Arguments = {}
        with suppress(NameError):  # An annotation may name a type that is not imported.
            hints = get_type_hints(tool)
        input = {key: _revived(hints.get(key), it) for key, it in approved.input.items()}
        # An edit cannot replace what the framework fills in.
        arguments = {key: it for key, it in input.items() if key not in filled} | context
        parameters = _Parameters(tool, ())

        def invoke() -> Any:
            return parameters.invoke(arguments) if parameters.is_positional else tool(**arguments)

        async def awaited() -> Any:
            with tool_call(approved.tool_call_id), _holding(_approved, (approved.tool, input)):
                return await invoke()

        if inspect.iscoroutinefunction(tool):
            return awaited()
        with tool_call(approved.tool_call_id), _holding(_approved, (approved.tool, input)):
            return invoke()

    def child(self, agent: str) -> "RunScope":
        """A run of one of this agent's `delegates`, which has its own tools and gates."""
        route, body = "POST /v1/run/children", {"agent": agent}
        return RunScope(lambda: _open_run(self._gateway, route, body, self))

    def _has_ended(self) -> bool:
        return self._ended or (self._parent is not None and self._parent._has_ended())

    def _end(self) -> None:
        self._ended = True
        if self.id is None:  # The gateway opened this run, and ends it too.
            return
        try:
            self._gateway.send("DELETE /v1/run")
        except CountersignError as error:
            if error.code != "unauthorized":  # An expired token means that it is over already.
                _log.warning("a run stays open until its runTimeout: %s", error)


def _open_run(gateway: _Gateway, route: str, body: dict[str, str], parent: Run | None) -> Run:
    opened = gateway.send(route, body)
    as_run = _Gateway(gateway.url, _field(opened, "runToken", str))
    run = Run(as_run, body["agent"], _field(opened, "runId", str), parent)
    if "resumeId" in body:
        run.approved = _approved_call(_field(opened, "call", dict))
        run.thread_id = _field(opened, "threadId", str)
    return run


def _approved_call(call: object) -> ApprovedCall:
    call_id, tool_call_id, tool = (_field(call, it, str) for it in ("callId", "toolCallId", "tool"))
    return ApprovedCall(call_id, tool_call_id, tool, _field(call, "input", object))


class RunScope:
    """For `with` or `async with`: opens a run, makes it the current one, and ends it."""

    def __init__(self, open_run: Callable[[], Run]) -> None:
        self._open = open_run

    def __enter__(self) -> Run:
        return self._enter(self._open())

    def __exit__(self, *_: object) -> None:
        _run.set(self._outer)
        self._run._end()

    async def __aenter__(self) -> Run:
        return self._enter(await _in_thread(self._open))

    async def __aexit__(self, *_: object) -> None:
        _run.set(self._outer)
        await _in_thread(self._run._end)

    def _enter(self, run: Run) -> Run:
        self._run, self._outer = run, _run.get()
        _run.set(run)
        return run


class _Headers(Protocol):
    def items(self) -> Iterable[tuple[str, Any]]: ...


def relayed(agent: str, headers: _Headers, *, url: str | None = None) -> RunScope:
    """The run that the gateway opened before it sent the request with these headers."""
    tokens = [value for name, value in headers.items() if name.lower() == "countersign-run-token"]
    if not any(tokens):
        raise CountersignError(
            "unauthorized",
            "this request has no Countersign-Run-Token header, so it did not come through the "
            "gateway; send chat messages to the gateway, or open a run with attach()",
        )
    gateway = _Gateway(url, tokens[0])
    return RunScope(lambda: Run(gateway, agent))


def _opener(url: str | None, token: str | None, key: str | None) -> _Gateway:
    is_key = token is not None and token.startswith(_PROGRAM_KEY_PREFIX)
    secret = _setting("key", token if is_key else key, "COUNTERSIGN_BACKEND_KEY")
    if not secret.startswith(_PROGRAM_KEY_PREFIX):
        return _Gateway(url, token, secret)
    if token not in (None, secret):
        message = "a key for programs acts for its own principal, so pass no token with it"
        raise CountersignError("capability_unavailable", message)
    return _Gateway(url, secret)


def attach(
    agent: str,
    *,
    token: str | None = None,
    thread_id: str,
    url: str | None = None,
    key: str | None = None,
) -> RunScope:
    """A run for a backend that keeps its own chat transport.

    `token` is the user's JWT. Leave it out if `key` is a key for programs.
    """
    gateway = _opener(url, token, key)
    body = {"agent": agent, "threadId": thread_id}
    return RunScope(lambda: _open_run(gateway, "POST /v1/runs", body, None))


def resume(
    agent: str, *, resume_id: str, url: str | None = None, key: str | None = None
) -> RunScope:
    """A run for a deferred call that is approved. Entering it may raise `NotResumableError`."""
    gateway = _opener(url, None, key)
    body = {"agent": agent, "resumeId": resume_id}
    return RunScope(lambda: _open_run(gateway, "POST /v1/runs", body, None))


def current_call_id() -> str:
    """Inside a guarded tool: the gateway's id for the call. Use it as an idempotency key."""
    if call_id := _executing.get():
        return call_id
    raise CountersignError("capability_unavailable", "no guarded tool is executing here")


def current_run() -> Run:
    """The run of the innermost `relayed`, `attach`, `resume` or `child` block."""
    if run := _run.get():
        return run
    raise CountersignError(
        "capability_unavailable",
        "there is no current run: call guarded tools inside `with countersign.relayed(...)` or "
        "`attach(...)`, and on another thread through `contextvars.copy_context().run`",
    )


@contextmanager
def tool_call(call_id: str) -> Iterator[None]:
    """Gives the guarded call inside it the model's id, which pairs it with the stream's."""
    with _holding(_call_id, call_id):
        yield


# The decorator


@overload
def guard(function: _Tool, /) -> _Tool: ...
@overload
def guard(
    *,
    name: str | None = None,
    context: Collection[str] = (),
    call_id: Callable[[_Arguments], str | None] | None = None,
    facts: Callable[[_Arguments], Any] | None = None,
    return_denials: bool = False,
) -> Callable[[_Tool], _Tool]: ...
def guard(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    context: Collection[str] = (),
    call_id: Callable[[_Arguments], str | None] | None = None,
    facts: Callable[[_Arguments], Any] | None = None,
    return_denials: bool = False,
) -> Any:
    """Makes a plain or async function wait for the current run to release each call.

    name: the tool's name in the bundle, if it is not the function's.
    context: the parameters that a framework fills in. Like `self`, they are not input.
    call_id: given the arguments by name, the model's id for the call.
    facts: given the arguments by name, what conditions read as `facts`.
    return_denials: return a denial, for a framework in which an exception ends the run.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        tool = name or function.__name__
        parameters = _Parameters(function, context)

        def submit(call: Callable[..., Any], args: tuple[Any, ...], kwargs: _Arguments) -> Any:
            input, filled = parameters.bind(args, kwargs)
            if (approved := _approved.get()) and approved[0] == tool:
                input = approved[1]  # With a default added, it would be another call.
                _approved.set(None)
            # `filled` comes last, so that an edit cannot replace what the framework filled in.
            return call(
                tool,
                input,
                lambda released: parameters.invoke(released | filled),
                call_id=call_id and call_id(input | filled),
                facts=facts and (lambda current: facts(current | filled)),
            )

        def plain(*args: Any, **kwargs: Any) -> Any:
            try:
                return submit(current_run().call, args, kwargs)
            except CallDeniedError as denial:
                if return_denials:
                    return denial.result
                raise

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            try:
                return await submit(current_run().acall, args, kwargs)
            except CallDeniedError as denial:
                if return_denials:
                    return denial.result
                raise

        guarded = coroutine if inspect.iscoroutinefunction(function) else plain
        functools.update_wrapper(guarded, function)
        guarded.__name__ = tool
        vars(guarded)["_countersign_context"] = parameters.context
        return guarded

    return decorate(function) if function else decorate


class _Parameters:
    """Turns a function's arguments into a tool's input, and a released input back."""

    def __init__(self, function: Callable[..., Any], context: Collection[str]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} is a generator; guard a function that returns")
        self._function, self._signature = function, inspect.signature(function)
        kinds = {each.name: each.kind for each in self._signature.parameters.values()}
        self._named = [name for name in kinds if kinds[name] != inspect.Parameter.VAR_KEYWORD]
        by_position = {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}
        self.is_positional = not by_position.isdisjoint(kinds.values())
        self.context = {*context, *({"self", "cls"} & set(self._named[:1]))}
        if stray := self.context - set(self._named):
            raise TypeError(f'{function.__name__} has no parameter "{min(stray)}" for `context`')

    def bind(self, args: tuple[Any, ...], kwargs: _Arguments) -> tuple[_Arguments, _Arguments]:
        """The input with its defaults, and what the framework filled in."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        input = bound.kwargs | {name: bound.arguments[name] for name in self._named}
        return input, {name: input.pop(name) for name in self.context}

    def invoke(self, arguments: _Arguments) -> Any:
        bound = self._signature.bind_partial()
        bound.arguments.update({name: arguments[name] for name in self._named if name in arguments})
        if self.is_positional:  # After one that is left out, the others would go by keyword.
            bound.apply_defaults()
        rest = {name: value for name, value in arguments.items() if name not in self._named}
        return self._function(*bound.args, **bound.kwargs, **rest)
