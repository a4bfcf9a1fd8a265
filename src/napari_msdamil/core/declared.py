"""Settings that are declared once, as dataclass fields, for pydantic, the command line and the forms."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, TypeAdapter, ValidationError

from napari_msdamil.core.errors import InputError


@dataclass(frozen=True)
class Setting:
    """`parse` turns what a user types into a value. `declared` fills in `default` and `kind`, its type."""

    title: str
    description: str
    choices: Collection[str] = ()
    limits: tuple[int, int] | None = None
    parse: Callable[[Any], Any] | None = None
    default: Any = None
    kind: Any = str


def setting(default: Any, title: str, description: str, **rules: Any) -> Any:
    return field(default=default, metadata={"setting": Setting(title, description, **rules)})


def declared(owner: Any) -> dict[str, Setting]:
    """Return the settings of a dataclass by name."""
    return {
        each.name: replace(each.metadata["setting"], default=each.default, kind=_without_none(each.type))
        for each in fields(owner)
    }


def validate(owner: Any) -> None:
    """Convert each field of a frozen dataclass to its type, or raise an `InputError` that names it."""
    for name, each in declared(owner).items():
        value = getattr(owner, name)
        if value is None and each.default is None:
            continue
        try:
            adapter = _adapter(each.kind, tuple(each.choices), each.limits)
            vars(owner)[name] = adapter.validate_python(each.parse(value) if each.parse else value)
        except ValidationError as error:
            rule = error.errors()[0]["msg"].partition(" should ")[2].partition(", unable")[0]
            raise InputError(f"{name} must {rule}, not {value!r:.80}. {each.description}") from None


@cache
def _adapter(kind: Any, choices: tuple[str, ...], limits: tuple[int, int] | None) -> Any:
    low, high = limits or (None, None)
    checked: Any = Literal[choices] if choices else Annotated[kind, Field(ge=low, le=high)]
    return TypeAdapter(checked)


def _without_none(kind: Any) -> Any:
    return (
        next(each for each in get_args(kind) if each is not NoneType) if isinstance(kind, UnionType) else kind
    )
