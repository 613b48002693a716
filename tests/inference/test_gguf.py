"""A GGUF file gives the numbers that `transformers` gives for it, in every view."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import gguf as ggml
import numpy as np
import pytest
import transformers

from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.hub import gguf_extractor, gguf_file
from inference.hub.sources import gguf_fits, inspect_source
from inference.hub.spec import read_spec
from inference.params import Params
from tests.support.every_view import assert_every_view
from tests.support.model_servers import LOCAL_TWIN
from tests.support.needs import missing, program
from tests.support.reference import plain_logits, plain_model
from tests.support.sources import added, float_model, save_adapter, save_gguf, save_plain
from tests.support.tiny_models import END_OF_TURN, EOS, save_tiny_model, save_tiny_tokenizer
from tests.support.tracing import assert_logprobs, ids_of, trace_of

PLAIN = {"intermediate_size": 64, "attention_bias": False, "mlp_bias": False}


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path_factory.mktemp("assets")))
        yield


@pytest.fixture
def in_this_process(monkeypatch):
    """Runs the extractor here, which saves importing torch again."""

    def run(command, **_):
        try:
            gguf_extractor.extract(*map(Path, command[-2:]))
        except gguf_extractor.Refused as refusal:
            return subprocess.CompletedProcess(command, gguf_extractor.REFUSED, str(refusal))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(gguf_file, "subprocess", type("Here", (), {"run": run, "DEVNULL": None}))


def save_llama(folder, **settings):
    save_tiny_tokenizer(save_tiny_model("llama", folder, **settings))
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_llama(tmp_path_factory.mktemp("original"), **PLAIN)


def dequantised(file):
    return float_model(file.parent, gguf_file=file.name)


def test_a_quantised_file_of_any_name_gives_the_numbers_of_transformers_in_every_view(original, tmp_path):
    file = save_gguf(original, tmp_path / "sha256-0a1b", kind=ggml.GGMLQuantizationType.Q4_0)
    source, reference = inspect_source(str(file)), dequantised(file)
    pool = added(file)

    assert_every_view(pool, save_plain(reference, tmp_path / "plain"))
    assert pool.get("mine").decoder_name != "stock"
    assert (source.kind, source.size_bytes, source.download_bytes) == ("gguf", file.stat().st_size, 0)
    assert source.memory_bytes == 4 * reference.num_parameters()
    assert trace_of(pool.get("mine")).prompt_tokens[0].token == "<s>"


LLAMA_3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROPE = {"rope_theta": 10000.0, "original_max_position_embeddings": 16}


def llama_3_divisors(writer):
    """Of four frequencies, with wavelengths of 6, 63, 628 and 6,283. The first lies between 16/4 and 16/1."""
    smooth = (16 / (2 * np.pi) - 1) / (4 - 1)
    writer.add_tensor("rope_freqs.weight", np.float32([1 / ((1 - smooth) / 8 + smooth), 8, 8, 8]))


def scaled(kind):
    def state(writer):
        writer.add_rope_scaling_type(kind)
        writer.add_rope_scaling_factor(8.0)
        writer.add_rope_scaling_orig_ctx_len(16)

    return state


@pytest.mark.parametrize(
    ("settings", "extra"),
    [
        ({}, lambda writer: None),
        ({"rope_parameters": ROPE | LLAMA_3 | {"rope_type": "llama3"}}, llama_3_divisors),
        ({"rope_parameters": {"rope_type": "linear", "factor": 8.0}}, scaled(ggml.RopeScalingType.LINEAR)),
        ({"rope_parameters": ROPE | {"rope_type": "yarn", "factor": 8.0}}, scaled(ggml.RopeScalingType.YARN)),
    ],
    ids=["biases", "llama 3", "linear", "yarn"],
)
def test_an_unquantised_file_gives_the_numbers_of_its_original(in_this_process, tmp_path, settings, extra):
    folder = save_llama(tmp_path / "original", **settings)
    trace = trace_of(added(save_gguf(folder, tmp_path / "model.gguf", extra=extra)).get("mine"))

    assert_logprobs(trace, plain_logits(plain_model(folder), ids_of(trace)))


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_a_file_can_be_an_adapters_base(in_this_process, original, tmp_path):
    reference = save_adapter(original, tmp_path / "adapter")
    trace = trace_of(added(tmp_path / "adapter", save_gguf(original, tmp_path / "base.gguf")).get("mine"))

    assert_logprobs(trace, plain_logits(reference, ids_of(trace)))


def test_a_files_end_of_turn_ends_a_reply_and_its_start_token_opens_a_text(
    in_this_process, original, tmp_path
):
    def extra(writer):
        writer.add_eot_token_id(END_OF_TURN)
        writer.add_add_bos_token(True)

    spec = read_spec(inspect_source(str(save_gguf(original, tmp_path / "m.gguf", extra=extra))).entry)

    assert spec.end_ids == {EOS, END_OF_TURN}
    assert spec.encoder.encode_prompt(Params("the", use_chat_template=False))[0] == 0


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda writer: writer.add_causal_attention(False), "not a causal language model"),
        (lambda writer: writer.add_type("adapter"), "holds an adapter"),
        (lambda writer: writer.add_uint16("split.count", 3), "one of 3 parts. Join them"),
        (lambda writer: writer.add_tokenizer_pre("deepseek-llm"), r"splits text in a way \(deepseek-llm\)"),
        (lambda writer: writer.add_string("general.architecture", "novel"), "of the architecture novel"),
    ],
)
def test_a_file_that_cannot_be_run_is_refused_with_the_cause(
    in_this_process, original, tmp_path, extra, message
):
    with pytest.raises(InvalidInput, match=message):
        inspect_source(str(save_gguf(original, tmp_path / "model.gguf", extra=extra)))


@pytest.mark.parametrize("kept", [4, 100, -100])
def test_a_file_that_was_cut_short_is_refused(in_this_process, original, tmp_path, kept):
    file = save_gguf(original, tmp_path / "model.gguf")
    file.write_bytes(file.read_bytes()[:kept])

    with pytest.raises(InvalidInput, match="damaged or incomplete"):
        inspect_source(str(file))


def test_a_file_is_located_by_a_process_that_has_not_used_the_hub(tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    code = f"""
import pathlib
from inference.catalog import CatalogEntry
from inference.hub.gguf_file import locate
locate(CatalogEntry("mine", "mine", path=pathlib.Path({str(tmp_path / "model.gguf")!r})), extract=False)
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)

    assert "its configuration has not been extracted yet" in ended.stderr.splitlines()[-1]


def test_whether_a_file_fits_is_told_by_four_bytes_a_weight(original, tmp_path):
    file = save_gguf(original, tmp_path / "model.gguf", kind=ggml.GGMLQuantizationType.Q4_0)
    needed = 700 * 10**6 + 4 * plain_model(original).num_parameters()

    assert gguf_fits(file, needed)
    assert not gguf_fits(file, needed - 1)
    assert not gguf_fits(original / "model.safetensors")


@pytest.mark.system
def test_a_real_q4_file_has_its_originals_tokenizer_and_the_numbers_of_transformers(gguf, tmp_path):
    beside_server = os.pathsep.join([str(Path(program("llama-server")).resolve().parent), os.environ["PATH"]])
    if (quantize := shutil.which("llama-quantize", path=beside_server)) is None:
        missing("llama-quantize is not installed.")
    file = tmp_path / "q4.gguf"
    subprocess.run([quantize, gguf, file, "Q4_K_M", "2"], check=True, capture_output=True)
    model, twin = added(file).get("mine"), read_spec(Catalog.load().get(LOCAL_TWIN))
    trace = trace_of(model, prompt="What is the capital of France?")

    assert model.spec.encoder.fingerprint == twin.encoder.fingerprint
    for prompt in ("Pay   12,345 by 2027", "naïve 🙂 日本語\n\n\tdef f(x):  it's <|im_end|>"):
        for params in (Params(prompt), Params(prompt, use_chat_template=False)):
            assert model.spec.encoder.encode_prompt(params) == twin.encoder.encode_prompt(params)
    assert (model.spec.end_ids, model.spec.shape, model.unavailable) == (twin.end_ids, twin.shape, {})
    reference = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file=file.name).double()
    assert_logprobs(trace, plain_logits(reference, ids_of(trace)))
    file.unlink()
