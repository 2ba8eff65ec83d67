"""The sections of the config that belong to the two built-in environments."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from metareason_rl.config.declarations import PathTo
from metareason_rl.figures.toolbox import DEFAULT_TOOLS, TOOLS
from metareason_rl.figures.view import LARGEST_SIZE, SMALLEST_SIZE, RenderStyle

Kind = Literal["query", "exist", "counting", "compare", "math_counting", "math_compare"]
Attribute = Literal["colour", "shape"]
Layout = Literal["occlusion", "stacking", "both"]


def _registered(tools: tuple[str, ...]) -> tuple[str, ...]:
    for name in tools:
        if name not in TOOLS and ":" not in name:
            raise ValueError(f"there is no tool {name!r}; the tools are {', '.join(TOOLS)}, or file.py:function")
    return tuple(dict.fromkeys(tools))


Tools = Annotated[tuple[str, ...], AfterValidator(_registered)]


class GeometryOptions(BaseModel):
    """What the policy sees and may draw."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tools: Annotated[Tools, PathTo("code")] = Field(
        default=DEFAULT_TOOLS,
        description="The drawing tools, ours or `file.py:function`. With none, reasoning is text-only.",
    )
    render: RenderStyle = Field(default=RenderStyle(), description="How figures are drawn.")
    system_prompt: Annotated[str | None, PathTo("text")] = Field(
        default=None,
        description="The path of a text file that replaces the packaged system prompts. `''` means none.",
    )
    digitise: bool = Field(default=True, description="Find the figure in a problem's picture, and draw on the picture.")
    print_size: int | None = Field(
        default=None,
        ge=SMALLEST_SIZE,
        le=LARGEST_SIZE,
        description="Print every figure that has no picture in one style, with this many pixels on its longer side. "
        "Unset, each has a font, strokes and a size of its own.",
    )
    redraw: bool = Field(
        default=False,
        description="Render a figure that is on no picture afresh at every turn, instead of printing it once and "
        "drawing on that. For a model that will always be given figures, and never pictures.",
    )
    show_original: bool | None = Field(
        default=None,
        description="Show a problem's own picture beside a figure that is not on it. Unset, only if they differ.",
    )
    max_calls_per_turn: int = Field(default=4, ge=1, le=64, description="Further calls in one turn are refused.")
    max_calls: int = Field(default=8, ge=1, description="An episode that makes more calls than this is stopped.")
    max_picture_size: int = Field(
        default=768,
        ge=32,
        description="A problem's own picture is shrunk until its longer side is at most this many pixels.",
    )


class AVROptions(BaseModel):
    """The defaults are the full benchmark."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    questions: tuple[Kind, ...] = Field(default=get_args(Kind), min_length=1, description="The kinds of question.")
    attributes: tuple[Attribute, ...] = Field(
        default=get_args(Attribute), min_length=1, description="What questions speak of."
    )
    scenes: tuple[Layout, ...] = Field(default=get_args(Layout), min_length=1, description="How objects are hidden.")
    covers: int = Field(default=5, ge=1, le=5, description="The most large objects. Each hides one spot.")
    objects: int = Field(default=4, ge=1, le=6, description="The most small objects in plain view.")
    picture_size: int = Field(default=448, ge=64, le=1024, description="The side of a view, in pixels.")
    system_prompt: Annotated[str | None, PathTo("text")] = Field(
        default=None, description="The path of a text file that replaces the packaged system prompt. `''` means none."
    )
    reasons: bool | Literal["tally"] = Field(
        default=True, description="Traces give their reasoning in sentences, or as a `tally` of counts, or not at all."
    )
    encoder: Annotated[str, PathTo("model")] = Field(
        default="google/siglip-so400m-patch14-384", description="The SigLIP that `model.name=physvlm` is built from."
    )
    decoder: Annotated[str, PathTo("model")] = Field(
        default="Qwen/Qwen2.5-3B-Instruct", description="The Qwen2.5 that it is built from."
    )
