"""Defines the schema of an entry in the config's `rewards` list."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Term(BaseModel):
    """One term of the reward. Keys other than these are the function's options."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    name: str = Field(description="A built-in, `file.py:function` or `package.module:function`.")
    weight: float = Field(1.0, description="The term's factor in the total.")
    timeout: float = Field(60.0, gt=0, description="Seconds after which a call of your function counts as hung.")

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def label(self) -> str:
        """The name under which the term is logged."""
        return re.sub(r"[^\w.-]", "_", self.name.rpartition(":")[2])
