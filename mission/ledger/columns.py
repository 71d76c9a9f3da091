"""The base class of the tables, which turns each field's annotation into a column."""

from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Union, get_args, get_origin

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    DateTime,
    Dialect,
    Float,
    Integer,
    LargeBinary,
    Table,
    Text,
    type_coerce,
)
from sqlalchemy.orm import registry
from sqlalchemy.types import NullType, TypeDecorator, TypeEngine
from sqlmodel import Column, Field, MetaData, SQLModel

from mission.domain.records import Demand
from mission.domain.rows import INT64
from mission.domain.values import canonical, jsonable
from mission.errors import Unreadable

# A schema of its own keeps these tables apart from a user's in the same database.
SCHEMA = "mission"

_adapter = cache(TypeAdapter[Any])
# Most of a plan's tasks have the same demand.
format_demand = lru_cache(1024)(canonical)


@lru_cache(1024)
def parse_demand(text: str) -> Demand:
    try:
        return Demand.model_validate_json(text)
    except ValueError as error:
        raise Unreadable("a task", error) from None


class DemandText(TypeDecorator[Demand]):
    """A column that holds a demand as canonical JSON in text, which an index can order."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Demand | None, dialect: Dialect) -> str:
        return format_demand(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Demand | None:
        return parse_demand(value) if value else None


class Document(TypeDecorator[Any]):
    """A column that holds a value of `annotation` as JSON.

    It is `json` because `jsonb` refuses the NUL that a worker's text may hold. For the same reason, no query may
    look inside a document.
    """

    impl = JSON(none_as_null=True)
    cache_ok = True

    def __init__(self, annotation: Any, nullable: bool) -> None:
        super().__init__()
        self.annotation, self.nullable = annotation, nullable

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return jsonable(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        try:
            return None if value is None and self.nullable else _adapter(self.annotation).validate_python(value)
        except ValueError as error:
            raise Unreadable("a row", error) from None


class _OrNone(TypeDecorator[Any]):
    """Reads as `wrapped` does, but gives None for what that can't read."""

    impl = NullType
    cache_ok = True

    def __init__(self, wrapped: TypeDecorator[Any]) -> None:
        super().__init__()
        self.wrapped = wrapped

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        with suppress(Unreadable):
            return self.wrapped.process_result_value(value, dialect)
        return None


def or_none(document: Any) -> Any:
    """Select a document or a demand in a query across missions, which one unreadable value must not fail."""
    return type_coerce(document, _OrNone(document.type))


# A field of any other type is stored as a `Document`.
COLUMN_TYPES: dict[Any, TypeEngine[Any]] = {
    str: Text(),
    Literal: Text(),
    int: Integer(),
    float: Float(),
    bool: Boolean(),
    bytes: LargeBinary(),
    datetime: DateTime(timezone=True),
    Demand: DemandText(),
}


def _column(field: FieldInfo) -> Column[Any]:
    options = get_args(field.annotation) if get_origin(field.annotation) in (Union, UnionType) else [field.annotation]
    (kind,) = (option for option in options if option is not NoneType)
    column_type = BigInteger() if INT64 in field.metadata else COLUMN_TYPES.get(get_origin(kind) or kind)
    return Column(column_type or Document(kind, NoneType in options), nullable=NoneType in options)


class Base(SQLModel, registry=registry(metadata=MetaData(schema=SCHEMA))):
    """The base of every table. Its own registry keeps them apart from a program's SQLModel tables."""

    # Each column reads its own values, so no table needs pydantic's validator.
    model_config = SQLModel.model_config | {"defer_build": True}
    __table__: ClassVar[Table]

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        """Give each field its column, as `Field(sa_column=...)` would. This reaches inherited fields too."""
        for field in cls.model_fields.values():
            field.metadata = [*field.metadata, *Field(sa_column=_column(field)).metadata]
