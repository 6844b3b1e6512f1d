"""llama.cpp on the CPU, with small GGUF files: our command, and our sizes of weights and cache."""

import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import gguf
import numpy as np
import pytest

PROGRAM = Path(os.environ.get("GEMMCAST_BUILD", Path(__file__).parents[2] / "build")) / "gemmcast"
TOOLS = Path(os.environ.get("LLAMA_CPP", Path(sys.prefix) / "llama.cpp")) / "bin"
LAYERS, HEADS, KV_HEADS, VOCABULARY, LIMIT = 8, 8, 2, 2048, 2048


def write_model(path, hidden, width, is_tied):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(LIMIT)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(width)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [2, 3, 3] + [6] * 256 + [1] * (VOCABULARY - len(tokens))
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"w{at}" for at in range(VOCABULARY - len(tokens))])
    writer.add_token_types(kinds)
    writer.add_token_scores([0.0] * VOCABULARY)
    keys = hidden // HEADS * KV_HEADS
    shapes = {"token_embd": (VOCABULARY, hidden), "output_norm": (hidden,)}
    if not is_tied:
        shapes["output"] = (VOCABULARY, hidden)
    for layer in range(LAYERS):
        own = {
            "attn_norm": (hidden,), "ffn_norm": (hidden,), "attn_q": (hidden, hidden),
            "attn_k": (keys, hidden), "attn_v": (keys, hidden), "attn_output": (hidden, hidden),
            "ffn_gate": (width, hidden), "ffn_up": (width, hidden), "ffn_down": (hidden, width),
        }  # fmt: skip
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in own.items()}
    draw = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = 0.02 * draw.standard_normal(shape)
        writer.add_tensor(f"{name}.weight", values.astype("f2" if len(shape) > 1 else "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantised(path, kind):
    target = path.with_name(f"{path.stem}-{kind}.gguf")
    subprocess.run([TOOLS / "llama-quantize", path, target, kind], check=True, capture_output=True)
    return target


def ask(*words):
    command = [PROGRAM, *map(str, words), "--format", "json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def plan(model, *words):
    return ask("plan", "serving", model, "--device", "apple-m3-max", "--concurrency", 2, *words)[0]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("gguf") / "untied.gguf", 512, 1536, False)


@pytest.fixture(scope="module")
def odd_model(model):
    """Its head is its embedding, and K-quants' blocks of 256 do not divide its width."""
    return write_model(model.with_name("odd.gguf"), 512, 1440, True)


@pytest.mark.parametrize(
    "kind", ["q2_k", "q3_k_m", "q4_0", "q4_k_s", "q4_k_m", "q5_k_m", "q6_k", "q8_0", "iq4_xs"]
)
def test_a_type_has_the_bytes_that_llama_quantize_gives_it(model, odd_model, kind):
    for wide in (model, odd_model):
        narrow = quantised(wide, kind)
        stored_gib = sum(int(one.n_bytes) for one in gguf.GGUFReader(narrow).tensors) / 2**30
        of_file, of_type = plan(narrow), plan(wide, "--weights", kind)
        assert (of_file["weights"], of_file["engine"]) == (kind, "llama.cpp")
        assert of_file["pred_memory_weights_gib"] == pytest.approx(stored_gib, rel=0.005)
        assert of_type["pred_memory_weights_gib"] == pytest.approx(stored_gib, rel=0.03)


@pytest.mark.parametrize(
    ("words", "element_bytes"), [("", 2), ("--kv-dtype int8", 34 / 32), ("--draft-tokens 3", 2)]
)
def test_the_command_starts_a_server_with_the_plans_cache(model, tmp_path, words, element_bytes):
    narrow = quantised(model, "q4_k_m")
    planned = plan(narrow, *words.split())
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    log = tmp_path / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            ["bash", "-c", f"exec {planned['launch']} --port {port} --verbose"],
            env=os.environ | {"MODEL": str(narrow), "PATH": f"{TOOLS}:{os.environ['PATH']}"},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 120
        while "server is listening" not in log.read_text(errors="replace"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        body = {
            "prompt": [300] * 1024,
            "n_predict": 8,
            "ignore_eos": True,
            "grammar": 'root ::= "w"+',
        }
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode()) as reply:
            assert json.load(reply)["tokens_predicted"] == 8
    finally:
        server.kill()
        server.wait()
    text = log.read_text(errors="replace")
    size_mib, cells = re.search(
        r"llama_kv_cache: size = +([\d.]+) MiB \( *(\d+) cells", text
    ).groups()
    assert int(cells) == planned["pred_cache_tokens"] >= planned["max_length"] == LIMIT
    assert f"n_slots = {planned['max_batch']}" in text
    token_bytes = 2 * LAYERS * KV_HEADS * 64 * element_bytes
    assert float(size_mib) * 2**20 == pytest.approx(int(cells) * token_bytes, rel=0.002)
    # One request of 1,024 tokens in and 256 out.
    alone = plan(narrow, *words.split(), "--concurrency", 1)
    assert alone["pred_memory_cache_gib"] * 2**30 == pytest.approx(1280 * token_bytes, rel=0.002)


@pytest.mark.parametrize("form", ["md", "csv", "json", "jsonl"])
def test_llama_benchs_own_output_is_read(model, tmp_path, form):
    narrow = quantised(model, "q4_k_m")
    command = [TOOLS / "llama-bench", "-m", narrow, "-p", "64", "-n", "8", "-r", "1", "-o", form]
    (tmp_path / "bench").write_bytes(
        subprocess.run(command, check=True, capture_output=True).stdout
    )
    prompt, answer = ask("import", tmp_path / "bench", "--device", "host")
    assert (prompt["input_tokens"], answer["output_tokens"], answer["weights"]) == (64, 8, "q4_k_m")
    assert prompt["ttft_ms"] > 0 and answer["tpot_ms"] > 0
