"""The argument and response types that many routes share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema
from sqlalchemy import GenerativeSelect

from crdgate.backend.db.models import Repository

ROWS_A_PAGE = 50
T = TypeVar("T")
Query = TypeVar("Query", bound=GenerativeSelect)


def timestamp(time: datetime) -> str:
    return f"{time.isoformat(timespec='milliseconds')}Z"


Time = Annotated[datetime, PlainSerializer(timestamp), WithJsonSchema({"type": "string", "format": "date-time"})]
PageNumber = Annotated[int, Field(ge=1, le=1_000_000)]


class Arguments(BaseModel):
    """A query string, a form or a JSON body."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, use_attribute_docstrings=True)


class Paged(Arguments):
    page: PageNumber = 1


class Searched(Paged):
    q: str = Field("", max_length=200)
    """Text to look for, in any case."""


@dataclass(frozen=True)
class Paging:
    page: int
    pages: int
    total: int
    size: int

    @classmethod
    def of(cls, total: int, page: int, size: int = ROWS_A_PAGE) -> Self:
        """A page number past the end gives the last page."""
        pages = max(math.ceil(total / size), 1)
        return cls(min(page, pages), pages, total, size)

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size

    def slice(self, items: Sequence[T]) -> list[T]:
        return list(items[self.offset : self.offset + self.size])

    def limit(self, query: Query) -> Query:
        return query.offset(self.offset).limit(self.size)


@dataclass(frozen=True)
class RepositoryName:
    id: int
    forge: str
    name: str

    @classmethod
    def of(cls, repository: Repository) -> Self:
        return cls(repository.id, repository.forge, repository.name)
