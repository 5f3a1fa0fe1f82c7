"""Every setting of the server, read from `SHIPWORTHY_*` environment variables."""

from functools import cache
from pathlib import Path

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """The supervisor fills in what the user left unset, and hands the whole to each process that it starts."""

    model_config = SettingsConfigDict(env_prefix="SHIPWORTHY_", env_ignore_empty=True)

    home: Path = Path("~/.shipworthy").expanduser()
    database_url: SecretStr = SecretStr("")
    secret_key: SecretStr = SecretStr("")
    public_url: str = ""
    temporal_address: str = ""
    temporal_namespace: str = "default"
    temporal_ui_url: str = ""


@cache
def settings() -> Settings:
    return Settings()
