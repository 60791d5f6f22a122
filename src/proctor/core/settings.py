"""The parent of every section of a recipe."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Frozen and validated; an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
