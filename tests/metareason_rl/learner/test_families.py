"""Each supported family as a small random model, with Qwen's real tokenizer and the family's template."""

import json
import re
from pathlib import Path

import pytest

from metareason_rl.data.traces import Trace
from metareason_rl.launch.settings import load_config
from rollouts.engines import EngineSpec, start_engine
from rollouts.environment import Opening
from rollouts.errors import UserError
from rollouts.messages import Message, spoken
from tests.metareason_rl.learner.batches import hand_written_gradient, mixed_groups, relative_error
from tests.support import sampled_group, scribble

pytestmark = pytest.mark.slow
TEXT = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {"num_key_value_heads": 1, "initializer_range": 0.2}


def trls_template(name):
    import trl

    return (Path(trl.__file__).with_name("chat_templates") / f"{name}.jinja").read_text()


def thinking(template):
    """The Thinking models' two changes: the last reply always has a thought, and the prompt opens one."""
    template, prompts = re.subn(
        r"(add_generation_prompt %}\s*{{- '<\|im_start\|>assistant\\n)", r"\1<think>\\n", template
    )
    opening = "{{- '<|im_start|>' + message.role + '\\n' }}"
    before, reply, after = template.partition('{%- elif message.role == "assistant" %}')
    assert (prompts, opening in after) == (1, True)
    return before + reply + after.replace(opening, opening + "{{- '<think>\\n\\n</think>\\n\\n' if loop.last }}", 1)


def build(family, source, folder):
    import torch
    import transformers as t

    processor = t.AutoProcessor.from_pretrained(source)
    tower = {"hidden_size": 32, "intermediate_size": 64, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
    rope = {"rope_type": "default", "rope_theta": 10_000.0, "mrope_section": [2, 3, 3]}
    text = TEXT | {"vocab_size": len(processor.tokenizer), "rope_parameters": rope}
    processor.image_processor.size["shortest_edge"] = 32 * 32
    if family == "qwen2.5-vl":
        config = t.Qwen2_5_VLConfig(text_config=text, vision_config=tower | {"fullatt_block_indexes": [0]})
        images = t.Qwen2VLImageProcessor(size={"shortest_edge": 28 * 28, "longest_edge": 512 * 512})
        video, template = t.Qwen2VLVideoProcessor(), trls_template("qwen2_5_vl")
        processor = t.Qwen2_5_VLProcessor(images, processor.tokenizer, video, chat_template=template)
    else:
        text |= {"head_dim": 16, "rope_parameters": rope | {"mrope_interleaved": True}}
        config = t.Qwen3VLConfig(text_config=text, vision_config=tower | {"deepstack_visual_indexes": [0]})
        config.tie_word_embeddings = True
        processor.chat_template = thinking(processor.chat_template) if family == "thinking" else processor.chat_template
    torch.manual_seed(0)
    t.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)


@pytest.fixture(scope="module", params=["instruct", "thinking", "qwen2.5-vl"])
def family(request, shared_data, tmp_path_factory):
    from rollouts.transcript import ChatFormat

    build(request.param, shared_data / "qwen3-vl", folder := tmp_path_factory.mktemp("family"))
    return request.param, str(folder), ChatFormat.load(str(folder))


def learner_for(model, *settings):
    from tests.support import grpo_learner

    return grpo_learner(load_config("tiny", [f"model.name={model}", "train.scale_advantages=false", *settings]))


async def test_packs_give_the_gradient_of_whole_sequences(family):
    _, model, chat = family
    groups = (await mixed_groups(chat, model, [2]))[:1]
    learner = learner_for(model)
    next(learner.gradients(groups, 0))
    ours = {name: weight.grad for name, weight in learner.trainable.items()}
    assert relative_error(ours, hand_written_gradient(model, groups)) < 1e-4


async def test_a_reference_with_no_tower_agrees_with_the_starting_policy(family):
    _, model, chat = family
    groups = (await mixed_groups(chat, model, [2]))[:1]
    learner = learner_for(model, "model.freeze=[vision, connector]", "train.kl=0.5")
    assert next(learner.gradients(groups, 0))["policy/kl"] == pytest.approx(0, abs=1e-7)


async def test_published_weights_reach_an_engine_and_the_export_loads(family, tmp_path):
    from metareason_rl.learner.exporting import export
    from metareason_rl.learner.publishing import publish
    from tests.support import load_plain

    _, model, chat = family
    learner, engine = (
        learner_for(model, "train.learning_rate=0.05"),
        start_engine(EngineSpec("transformers", model, 512, 256), chat),
    )
    stale = await sampled_group(engine, chat)
    learner.step([stale], 1)
    assert next(learner.gradients([stale], 0))["policy/logprob_gap"] > 0.01
    await engine.load(publish(learner, 1, tmp_path).result())
    assert next(learner.gradients([await sampled_group(engine, chat)], 1))["policy/logprob_gap"] < 1e-4
    export(learner, tmp_path)
    assert all(
        weight.equal(learner.weights[name]) for name, weight in load_plain(tmp_path / "final")[0].named_parameters()
    )


def test_a_trace_has_the_templates_own_tokens_and_teaches_no_empty_thought(family):
    name, _, chat = family
    chat.check_tool_pictures()
    picture, call = scribble(0), "<tool_call>\n{}\n</tool_call>"
    messages = [
        Message("user", (picture, "Find x.")),
        Message("assistant", (call,)),
        Message("tool", ("Drawn.", picture)),
    ]
    tokens = Trace("t", "interleaved", (*messages, Message("assistant", ("It is 5.\n<answer>5</answer>",)))).tokens(
        chat
    )
    taught = chat.tokenizer.decode([token for token, loss in zip(tokens.ids, tokens.loss_mask, strict=True) if loss])
    ending = "It is 5.\n</think>\n\n" if name == "thinking" else "It is 5.\n"
    assert taught == f"{call}<|im_end|>{ending}<answer>5</answer><|im_end|>"
    assert spoken(chat.decode(chat.lesson("It is 5.\n<answer>5</answer>")[1])).endswith("<answer>5</answer>")
    assert chat.decode(chat.lesson("It is 5.\n<answer>5</answer>")[1]).startswith("<think>") == (name == "thinking")

    plain = [
        {
            "role": m.role,
            "content": [{"type": "image"} if p is picture else {"type": "text", "text": p} for p in m.content],
        }
        for m in messages
    ]
    text = chat.processor.apply_chat_template(plain, add_generation_prompt=True, tokenize=False)
    text = text.replace(call, f"<think>\n\n</think>\n\n{call}") if name == "thinking" else text
    written = chat.tokenizer.decode(tokens.ids)
    assert re.sub(r"(<\|image_pad\|>)+", r"\1", written).startswith(text)
    assert chat.opening(Opening(tuple(messages[:1]))) is chat.opening(Opening(tuple(messages[:1])))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "mllama"}, "through cross-attention"),
        ({"model_type": "qwen3_5", "quantization_config": {"quant_method": "fp8"}}, "its weights are quantised"),
    ],
)
@pytest.mark.parametrize("command", ["train", "sft"])
def test_a_model_that_cannot_be_trained_is_refused_before_it_loads(
    metareason, tiny_model, tmp_path, command, config, cause
):
    import shutil

    from metareason_rl.learner.network import load_model

    model = shutil.copytree(tiny_model, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    (model / "config.json").write_text(json.dumps(config))
    assert cause in metareason(command, "--config", "tiny", f"model.name={model}", "data.generated=8", status=2)
    with pytest.raises(UserError, match=cause):
        load_model(str(model), ())
