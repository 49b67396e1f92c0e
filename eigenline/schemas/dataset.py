"""What a nightly data set has beyond a run's settings: its inbox, its schedule, and whom it notifies."""

from functools import cache
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from eigenline.errors import InputError, option
from eigenline.schemas.settings import Check, Watching
from eigenline.schemas.urls import is_database, without_secret

_time_zones = cache(available_timezones)  # which opens some 600 files
Event = Literal["alarm", "rejected", "crashed", "overdue", "ended"]


class Schedule(Watching):
    """The settings of a data set that `eigenline add` takes as options."""

    since: str = Field(
        default="",
        description="The time or serial number that says which rows are new, in a table or a file that grows.",
    )
    after: str = Field(default="", description="With --since, the value up to which rows are left out.")
    cron: str = Field(default="0 2 * * *", description="When to look in the inbox.")
    timezone: str = Field(
        default="", description="The schedule's time zone, such as Asia/Seoul. By default this machine's."
    )
    keep: int = Field(default=0, ge=0, description="How many results to keep; 0 keeps all.")
    window: int = Field(default=0, ge=0, description="The reference follows this many of the latest nights.")
    time_limit: float = Field(
        default=120,
        gt=0,
        le=100_000,
        description="The minutes that a run may take over one batch before it is stopped.",
    )
    notify: str = Field(default="", description="A webhook URL, or a Prefect notification block as TYPE/NAME.")
    notify_on: list[Event] = Field(
        default=["alarm", "rejected", "crashed", "overdue", "ended"], description="What to notify of."
    )

    @model_validator(mode="after")
    def _has_rows_to_follow(self) -> Self:
        if self.after and not self.since:
            raise InputError(f"{option('after')} needs {option('since')}, the column that it is a value of")
        if self.since and self.transpose:
            raise InputError(
                f"{option('since')} follows new rows, and with {option('transpose')} they are columns; leave one out"
            )
        return self

    @field_validator("after", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> str:
        """Return the value as text, since TOML reads an unquoted date as a date."""
        return str(value)

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, value: str) -> str:
        from eigenline.schemas.cron import check_cron

        return check_cron(value)

    @field_validator("timezone")
    @classmethod
    def _valid_timezone(cls, value: str) -> str:
        if value and value not in _time_zones():
            raise ValueError("no such time zone; give a name such as Asia/Seoul or UTC")
        return value

    @field_validator("notify")
    @classmethod
    def _valid_notify(cls, value: str) -> str:
        if value and not value.startswith(("http://", "https://")) and value.count("/") != 1:
            raise ValueError("give an http(s) URL, or a Prefect block such as slack-webhook/ops")
        return value


class DataSet(Schedule):
    """A data set's TOML file."""

    format: int = 3
    inbox: str  # a folder, a file or a database
    paused: bool = False
    checks: dict[str, Check] = Field(default={})

    @field_validator("inbox")
    @classmethod
    def _inbox_has_no_secret(cls, value: str) -> str:
        return without_secret(value)

    @property
    def in_a_database(self) -> bool:
        """Return whether its rows come from a database, and not from files."""
        return bool(self.table or self.query or is_database(self.inbox))

    @property
    def zone(self) -> str:
        """Return the name of its time zone, which is this machine's unless one was set."""
        from tzlocal import get_localzone_name

        return self.timezone or get_localzone_name()
