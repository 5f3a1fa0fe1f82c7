"""The model registry."""

from sqlalchemy import UniqueConstraint

from models.tables.base import Named


class Model(Named, table=True):
    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    model: str
    api_base: str | None = None
    sealed_credentials: str | None = None
    input_price: float | None = None
    output_price: float | None = None
    requests_per_minute: int | None = None
