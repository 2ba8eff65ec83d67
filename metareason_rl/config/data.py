"""The `data` section: one source or a mixture to train on, and one set or several to evaluate on."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from metareason_rl.config.declarations import Affects, PathTo, Work
from metareason_rl.config.environments import Tools
from metareason_rl.config.section import Names, Section

_SPLITS = ("train", "val", "valid", "validation", "dev", "eval", "test")
_TAKEN = ("level", "category", "stop", "path", "first_fault", "without_tools")
"""Groups of metrics under `eval/`."""


class Source(Section):
    source: Annotated[str, PathTo("data")] = Field(
        min_length=1, description="Anything that `data import` reads, or a generator's name."
    )
    where: dict[str, Any] = Field({}, description="Keep the problems whose fields have these values, or one of a list.")
    choices: Literal["show", "hide"] = Field("show", description="With `hide`, the policy must give the value itself.")
    columns: dict[str, str] | None = Field(None, description="As `data.columns`, for this source alone.")

    @model_validator(mode="before")
    @classmethod
    def _source_alone(cls, value: Any) -> Any:
        return {"source": value} if isinstance(value, str) else value


class MixtureSource(Source):
    """A source in a mixture."""

    name: str | None = Field(None, pattern=r"^[\w-]+$", description="For its metrics and ids. Unset, from its path.")
    weight: float | None = Field(
        None, gt=0, description="Its share of the draws. Unset: 1, or its size if no source has a weight."
    )


def names_of(sources: Sequence[Any]) -> list[str]:
    """Returns a distinct name for each source, made from its path."""
    names: list[str] = []
    for one in sources:
        path = Path(str(one))
        stem = re.sub(r"[^\w-]+", "_", f"{path.parent.name}_{path.stem}" if path.stem in _SPLITS else path.stem).strip(
            "_"
        )
        names.append(
            next(name for n in range(1, len(sources) + 1) if (name := f"{stem}_{n}" if n > 1 else stem) not in names)
        )
    return names


_ONE_OR_MANY = Discriminator(lambda value: "<one>" if isinstance(value, str | int | float | None) else "<many>")
_One = Annotated[str | None, Tag("<one>")]


class DataConfig(Section):
    train: Annotated[
        _One | Annotated[tuple[MixtureSource, ...], Field(min_length=1), Tag("<many>")], _ONE_OR_MANY, PathTo("data")
    ] = Field(
        None,
        description="Anything that `data import` reads, a generator's name, or a list of sources to mix. "
        "Unset, problems are generated.",
    )
    eval: Annotated[
        _One | Annotated[dict[str, Source], Field(min_length=1), Tag("<many>")], _ONE_OR_MANY, PathTo("data")
    ] = Field(
        None,
        description="Held-out problems: one source, or several by name. Unset, they are a part of `data.train`, "
        "or else generated.",
    )
    curriculum: bool = Field(False, description="Draw most often the problems that are solved only some of the time.")
    hints: bool = Field(False, description="Give a problem on which a whole group fails the start of its solution.")
    hint_traces: Annotated[Names, PathTo("data")] = Field(
        (), description="Files of traces, from which the problems with the same ids take their hints."
    )
    hold_out: float = Field(
        0.1, gt=0, lt=1, description="The share of `data.train` that is held out, up to 500, if `data.eval` is unset."
    )
    hold_out_by: Annotated[Literal["content", "exact"], Affects(Work.LEARNING)] = Field(
        "content",
        description="`content` keeps apart problems that share a picture, even a resized one, and does not score what "
        "the model's SFT saw. `exact` takes out of training only exact repeats, as a benchmark's own split expects.",
    )
    train_on_eval: Annotated[bool, Affects(Work.LEARNING)] = Field(
        False, description="Leave evaluation problems in the training data, to check that a model can fit them."
    )
    keep_false_claims: Annotated[bool, Affects(Work.LEARNING, Work.TEACHING)] = Field(
        False, description="When traces are made, keep those whose reasoning holds a false claim."
    )
    columns: dict[str, str] = Field({}, description="Our field names mapped to the data's, where those are unusual.")
    encoding: str | None = Field(
        None, description="The encoding of data files that are not Unicode, such as `cp1252` or `gbk`."
    )
    skip_bad_rows: bool = Field(
        False, description="Leave out the rows that cannot be read. They are listed, and results record their number."
    )
    image_root: Annotated[str | None, PathTo("data")] = Field(
        None, description="The folder that pictures' paths start from, where it is not beside or above the file."
    )
    generator: Annotated[str, PathTo("code"), Affects(Work.WARM_UP)] = Field(
        "textbook",
        description="For geometry `composed`, `textbook` or `tiny`; or your own, as `file.py:function`.",
    )
    levels: Annotated[tuple[Literal["L1", "L2", "L3", "L4", "L5", "L6"], ...], Affects(Work.WARM_UP)] = Field(
        (), description="The levels to generate. Unset, L1 to L4. Only `composed` has L5 and L6."
    )
    tools: Annotated[Tools, Affects(Work.WARM_UP)] = Field(
        (), description="The tools that composed problems may need. Unset, those of `geometry.tools`."
    )
    generated: int = Field(10_000, ge=1, description="The number of generated training problems.")

    @field_validator("train", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @field_validator("eval", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        if isinstance(value, dict) and "source" in value:
            value = [value]
        if isinstance(value, list):
            return dict(
                zip(names_of([v.get("source") if isinstance(v, dict) else v for v in value]), value, strict=True)
            )
        return value

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        if isinstance(self.train, tuple) and len(self.mixture) < len(self.train):
            raise ValueError("two sources of train have one name; give each its own `name`")
        for name in self.sets:
            if name in _TAKEN or not re.fullmatch(r"[\w-]+", name):
                raise ValueError(
                    f"a set cannot be named {name!r}; use letters and digits, and none of {', '.join(_TAKEN)}"
                )
        return self

    @property
    def mixture(self) -> dict[str, MixtureSource]:
        """The training sources by name, if they are given as a list."""
        sources = self.train if isinstance(self.train, tuple) else ()
        return {one.name or name: one for one, name in zip(sources, names_of([s.source for s in sources]), strict=True)}

    @property
    def sets(self) -> dict[str, Source]:
        """The evaluation sets, if they are given by name."""
        return self.eval if isinstance(self.eval, dict) else {}

    def described(self, key: Literal["train", "eval"]) -> str:
        return ", ".join(self.mixture if key == "train" else self.sets) or getattr(self, key) or ""
