"""The sections that name models: the policy, and those that are only asked, such as the judge."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from metareason_rl.config.declarations import Affects, PathTo, Secret, Work
from metareason_rl.config.section import Gpus, Names, Part, Section
from metareason_rl.files.reading import read_prompt
from rollouts.errors import UserError

KeyVariable = Annotated[
    str | None,
    Secret(),
    Field(
        pattern="^[A-Z_][A-Z0-9_]*$",
        description="The environment variable with the key for `url`. Unset, only OpenAI is sent `OPENAI_API_KEY`.",
    ),
]


class Lora(Section):
    rank: int = Field(16, ge=1, le=512, description="The adapters' rank.")
    alpha: int = Field(32, ge=1, description="The adapters' scale, times their rank.")
    targets: Names = Field((), description="The language model's linear layers to adapt, such as `q_proj`. Unset, all.")


class ModelConfig(Section):
    name: Annotated[str, PathTo("model"), Affects(Work.LEARNING, Work.EVALUATION, Work.STARTING_MODEL)] = Field(
        min_length=1,
        description="A hub name, a run's `final/`, `adapter/` or checkpoint, or one that we build, such as `tiny`.",
    )
    url: Annotated[str | None, Affects(Work.EVALUATION)] = Field(
        None, pattern="^https?://.", description="For `eval` and `solve`: an OpenAI-compatible endpoint that serves it."
    )
    key_variable: KeyVariable = None
    dtype: Literal["float32", "bfloat16"] = Field(
        "bfloat16", description="The precision of the arithmetic. Trainable weights are always fp32."
    )
    thinking: Annotated[bool | None, Affects(Work.LEARNING, Work.EVALUATION)] = Field(
        None,
        description="Turns thinking on or off, for a chat template that has the switch. Unset, the template decides.",
    )
    train_routers: Annotated[bool, Affects(Work.LEARNING, Work.CHECKPOINT)] = Field(
        False, description="In a mixture of experts, also train the layers that choose the experts."
    )
    lora: Annotated[Lora | None, Affects(Work.LEARNING, Work.CHECKPOINT)] = Field(
        None, description="Train adapters on the language model instead of its weights."
    )
    freeze: Annotated[tuple[Part, ...], Affects(Work.LEARNING, Work.CHECKPOINT)] = Field(
        ("vision", "connector"), description="The parts that do not learn: `vision`, `connector`, `language`."
    )

    @model_validator(mode="after")
    def _something_learns(self) -> Self:
        if len(set(self.freeze)) == 3:
            raise ValueError("freeze leaves nothing to train")
        if self.lora and "language" in self.freeze:
            raise ValueError("lora trains only the language model, which freeze names")
        return self


class RoleConfig(Section):
    """A model that is not trained: on an engine of its own, or at `url`."""

    model: Annotated[str, PathTo("model")] = Field(
        "Qwen/Qwen3-VL-8B-Instruct", min_length=1, description="A hub name, a folder, or its name at `url`."
    )
    url: str | None = Field(None, pattern="^https?://.", description="An OpenAI-compatible endpoint, ending in `/v1`.")
    key_variable: KeyVariable = None
    engine: Literal["auto", "vllm", "transformers"] = Field("auto", description="As for `rollout`.")
    gpus: Gpus | None = Field(None, description="As for `rollout`. Unset: 1 if the cluster has GPUs, else 0.")
    max_prompt_tokens: int = Field(8192, ge=1, description="The longest prompt, pictures included.")
    vllm: dict[str, Any] = Field({}, description="vLLM's own engine arguments, passed through.")
    prompt: Annotated[str | None, PathTo("text")] = Field(
        None, description="A text file that replaces the packaged instructions."
    )
    timeout: float = Field(120, gt=0, description="Seconds to wait for one reply.")
    retries: int = Field(3, ge=0, description="Further tries after a timeout, a 429 or a server error at `url`.")
    concurrency: int = Field(64, ge=1, description="Requests in flight at once.")


class TeacherConfig(RoleConfig):
    samples: Annotated[int, Affects(Work.TEACHER_SAMPLING)] = Field(
        8, ge=0, le=1000, description="In `data traces`, its tries at each problem that has no solution. 0 is none."
    )
    keep: Annotated[int, Affects(Work.TEACHER_SAMPLING)] = Field(
        2, ge=1, description="The most right episodes of a problem that become traces, also from an evaluation."
    )
    temperature: Annotated[float, Affects(Work.TEACHER_SAMPLING)] = Field(1.0, ge=0, description="For those tries.")


def instructions(name: str, role: RoleConfig | None, packaged: Path) -> str:
    """Returns the prompt of the role in the section `name`: the user's file if it has one, or else ours."""
    users_file = role.prompt if role else None
    if not (text := read_prompt(users_file or None, packaged)):
        raise UserError(f"{name}.prompt: {users_file} is empty")
    return text
