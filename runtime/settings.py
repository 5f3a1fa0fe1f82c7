"""Every setting of the server, read from `SHIPWORTHY_*` environment variables."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

PREFIX = "SHIPWORTHY_"
SEARCH_ATTRIBUTES = ("ShipworthyEnvironment", "ShipworthyAgent", "ShipworthyEval")
TEMPORAL_UI_PATH = "/temporal"

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
AnyCase = BeforeValidator(str.lower)
# libpq would refuse these too, but with part of the password in its message.
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})|\s|@[^/?]*@")


class Settings(BaseSettings):
    """The supervisor fills in what the user left unset, and hands the whole to each process that it starts."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, hide_input_in_errors=True)

    home: AbsolutePath = Path("~/.shipworthy")
    database_url: SecretStr = SecretStr("")
    secret_key: SecretStr = SecretStr("")
    public_url: str = ""
    temporal_address: str = ""
    temporal_namespace: str = "default"
    temporal_ui_url: str = ""
    temporal_private: bool = True
    temporal_signed: bool = False
    temporal_tls: bool | None = None
    temporal_tls_ca: FilePath | None = None
    temporal_tls_cert: FilePath | None = None
    temporal_tls_key: FilePath | None = None
    temporal_tls_server_name: str | None = None
    temporal_api_key: SecretStr = SecretStr("")
    model_workers: int = Field(default=min(2, os.cpu_count() or 1), ge=0)
    # A child adds at most nine events to its experiment's history, which so stays under 10,000.
    children_per_history: int = Field(default=1000, ge=1, le=1000)
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    log_output: Annotated[Literal["files", "stderr"], AnyCase] = "files"
    cache_dir: AbsolutePath = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "shipworthy"
    conda_channel: str = "conda-forge"
    postgres_bin_dir: AbsolutePath | None = None
    temporal_binary: AbsolutePath | None = None

    @field_validator("database_url")
    @classmethod
    def _plain_libpq_url(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value()
        scheme, _, rest = text.partition("://")
        if text and (scheme not in ("postgresql", "postgres", "postgresql+psycopg") or _BAD_ESCAPE.search(rest)):
            raise ValueError("write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with the password URL-encoded")
        return SecretStr(text and f"postgresql://{rest}")

    @field_validator("temporal_address")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        if address and not re.fullmatch(r"[^/\s]+:\d+|unix:/.+", address):
            raise ValueError("write it as HOST:PORT, or unix:PATH")
        return address

    @model_validator(mode="after")
    def _certificate_comes_with_key(self) -> Self:
        if (self.temporal_tls_cert is None) != (self.temporal_tls_key is None):
            raise ValueError(f"set both {PREFIX}TEMPORAL_TLS_CERT and {PREFIX}TEMPORAL_TLS_KEY, or neither")
        return self


@cache
def settings() -> Settings:
    return Settings()
