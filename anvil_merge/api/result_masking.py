"""Passing what `Project` returns and raises through the `Mask` that the command line's output goes through."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

from anvil_merge.errors import Refusal
from anvil_merge.results import SyncFailed

if TYPE_CHECKING:
    from anvil_merge.api.caller import Caller
    from anvil_merge.storage.output_masking import Mask

T = TypeVar("T", bound=type)


def masking_results(project: T) -> T:
    """Decorate each public method of the class, so that none can be forgotten."""
    for name, method in list(vars(project).items()):
        if isinstance(method, FunctionType) and not name.startswith("_"):
            setattr(project, name, _masking(method))
    return project


def _masking(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with masking_errors(self._caller):
            result = method(self, *arguments, **keywords)
        if mask := self._caller.mask():
            _in_place(result, mask)
        return result

    return call


@contextmanager
def masking_errors(caller: "Caller") -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if mask := caller.mask():
            refusal.args = (mask.text(str(refusal)),)
            if isinstance(refusal, SyncFailed):
                _in_place(refusal.result, mask)
        raise


def _in_place(result: Any, mask: "Mask") -> None:
    """Mask the dictionaries in a result. They stay the same objects, as a batch fills its receipts in when it ends."""
    if isinstance(result, dict):
        result.update(mask.value(result))
    elif isinstance(result, list) and result and isinstance(result[0], dict):
        for row, masked in zip(result, mask.value(result), strict=True):
            row.update(masked)
    elif isinstance(result, tuple):
        for part in result:
            _in_place(part, mask)
