"""`plan serving` under logs of requests, and under targets for its percentiles."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from conftest import SHARED, needs_shared

MODEL = "plan serving llama-3.1-8b --device h100-sxm"
ONE = f"{MODEL} --tensor 1 --pipeline 1"
FIGURES = ("rate", "requests", "input_tokens", "pred_ttft_p99_ms", "pred_tpot_ms")


@pytest.fixture
def requests():
    draw = random.Random(1)
    return [(250 * at, draw.randint(50, 4000), draw.randint(2, 400)) for at in range(201)]


def table(header, rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in (header.split(), *rows))


def json_lines(names, rows):
    return "".join(json.dumps(dict(zip(names.split(), row, strict=True))) + "\n" for row in rows)


@pytest.fixture
def replay(ask, tmp_path):
    def run(text, words="--replicas 1"):
        (tmp_path / "log.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return ask(f"{ONE} --traffic log.txt {words}")[0]

    return run


def test_a_log_gives_one_answer_however_it_is_saved(replay, requests):
    plain = table("timestamp_ms input_tokens output_tokens", requests)
    clean = replay(plain)
    assert (clean["rate"], clean["requests"]) == (4, 201)
    seconds = [(ms / 1000, *lengths) for ms, *lengths in requests]
    start = datetime(2026, 3, 1, 23, 59, 30, tzinfo=UTC)
    zones = (UTC, timezone(timedelta(hours=2)))
    dates = [
        ((start + timedelta(seconds=s)).astimezone(zones[s > 20]).isoformat(), *lengths)
        for s, *lengths in seconds
    ]
    for text in (
        gzip.compress(plain.encode()),
        plain.replace("\n", "\r\n").encode("utf-16"),
        "Last week\n" + table("time prompt_tokens completion_tokens", seconds[::-1]),
        table("Time ContextTokens GeneratedTokens", seconds, ";").replace(".", ","),
        table("TIMESTAMP ContextTokens GeneratedTokens", dates),
        table("ts isl osl", [(1_770_000_000_000 + ms, *rest) for ms, *rest in requests]),
        json_lines("timestamp input_length output_length", requests),
        json.dumps(
            [
                {"created": s, "usage": {"prompt_tokens": prompt, "completion_tokens": answer}}
                for s, prompt, answer in seconds
            ]
        ),
    ):
        other = replay(text)
        assert [other[name] for name in FIGURES] == pytest.approx([clean[name] for name in FIGURES])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,input_tokens\n0,1\n", "no column gives the answer's length"),
        ("input_tokens,output_tokens\n1,1\n", "no column gives the time"),
        ("time,input_tokens,output_tokens\n0,1,1\n1,-5,1\n", "log.csv:3: the prompt's length"),
        ("time,input_tokens,output_tokens\n0,1,1\nnoon,5,1\n", "log.csv:3: the time 'noon'"),
        ("time,input_tokens,output_tokens\n0,1,0\n", "no request with a prompt and an answer"),
        ("time,input_tokens,output_tokens\n0,1,1\n0,2,2\n", "--batching offline"),
        ('{"time":0,"isl":1,"osl":1}\n{"time":1,"isl":1}\n', "log.csv:2: it has no 'osl'"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(gemmcast, tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    assert cause in gemmcast(f"{ONE} --traffic log.csv", status=2).stderr


def test_a_log_of_over_ten_million_requests_is_refused(gemmcast):
    text = "time,isl,osl\n" + "1,1,0\n" * 10_000_001
    assert "up to 10000000" in gemmcast(f"{ONE} --traffic -", input=text, status=2).stderr


def test_a_rate_scales_the_logs_clock_up_to_overload(gemmcast, replay, requests):
    text = table("time_ms isl osl", requests)
    own, quick = replay(text), replay(text, "--replicas 1 --rate 8")
    assert quick["rate"] == 8 and quick["pred_tpot_ms"] > own["pred_tpot_ms"]
    assert not quick["pred_overloaded"]
    line = f"{ONE} --traffic log.txt --rate {1.05 * own['pred_max_rate']}"
    result = gemmcast(f"{line} --gpus 1", status=1)
    assert "bound by throughput" in result.stderr and "overloaded" in result.stdout
    assert "one of 2 replicas" in gemmcast(line).stdout


def test_a_prefix_cache_hits_by_hashes_until_it_must_evict(replay):
    def hit_rate(prompts):
        rows = [
            (at * 2000, 8192, 2, [16 * (at % prompts) + block for block in range(16)])
            for at in range(4 * prompts)
        ]
        plan = replay(json_lines("timestamp input_length output_length hash_ids", rows))
        assert (plan["pred_cache_tokens"] > 8192 * prompts) == (prompts == 40)
        return plan["pred_prefix_hit_rate"]

    assert hit_rate(40) == pytest.approx(0.75, abs=0.001)
    # In a cycle that is longer than the cache, each prompt has gone just before it is needed.
    assert hit_rate(80) == 0


def test_a_99th_percentile_is_held_by_the_fewest_replicas(ask, gemmcast):
    line = f"{ONE} --traffic code --rate 10 --ttft-p99 1s"
    (best,) = ask(line)
    assert best["pred_ttft_p99_ms"] <= 1000 and best["pred_met_share"] >= 0.99
    assert best["pred_max_rate"] >= 10 and best["load_note"] is None
    assert best["replicas"] > ask(f"{ONE} --traffic code --rate 10 --ttft 1s")[0]["replicas"]
    fewer = gemmcast(f"{line} --replicas {best['replicas'] - 1}", status=1)
    assert "at the 99th percentile" in fewer.stderr


def test_fixed_lengths_have_shorter_tails_and_say_so(ask):
    fixed, spread = (
        ask(f"{ONE} --rate 10 {words}")[0] for words in ("", "--input-spread 1 --output-spread 1")
    )
    assert "longer tails" in fixed["load_note"] and spread["load_note"] is None
    assert spread["pred_ttft_p99_ms"] > 1.5 * fixed["pred_ttft_p99_ms"]
    assert (
        ask(f"{ONE} --rate 10 --arrivals even")[0]["pred_ttft_p99_ms"] < fixed["pred_ttft_p99_ms"]
    )


@pytest.mark.parametrize(
    "load", ["--rate 60 --ttft-p99 300", "--traffic chat --rate 50", "--rate 40 --disaggregated"]
)
def test_a_saved_plan_reads_back_as_the_same_answer(gemmcast, tmp_path, load):
    saved = gemmcast(f"{MODEL} {load} --top 3 --format csv").stdout
    (tmp_path / "plans.csv").write_text(saved)
    again = gemmcast("plan serving --input plans.csv --format csv").stdout
    for first, second in zip(*map(csv.DictReader, map(io.StringIO, (saved, again))), strict=True):
        for name in ("pred_ttft_p99_ms", "pred_tpot_ms"):
            assert float(second[name]) == pytest.approx(float(first[name]), rel=0.03)


def test_the_load_curve_and_the_timeline_are_drawn_in_a_report(gemmcast, ask, tmp_path):
    line = f"{ONE} --traffic code"
    curve = ask(f"{line} --show load")
    tails = [point["pred_ttft_p99_ms"] for point in curve]
    assert tails == sorted(tails) and tails[-1] > 10 * tails[0]
    timeline = ask(f"{line} --show timeline")
    assert timeline[-1]["time_s"] == pytest.approx(10_000 / 2.34, rel=0.02)
    assert min(span["pred_running_requests"] for span in timeline) == 0
    assert max(span["pred_waiting_requests"] for span in timeline) > 10
    assert 0.05 < max(span["pred_cache_share"] for span in timeline) <= 1
    for part in ("load", "timeline"):
        (tmp_path / f"{part}.csv").write_text(gemmcast(f"{line} --show {part} --format csv").stdout)
    page = gemmcast("report load.csv timeline.csv").stdout
    assert "Time to first token against load" in page and "The cache over time" in page


@needs_shared
@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("azure_2023_conversation.csv", (1999, 4.721, 1105.1, 265.0)),
        ("azure_2023_code.csv", (1999, 2.344, 1986.7, 29.51)),
        ("mooncake_conversation.jsonl", (2000, 2.988, 13720.9, 352.3)),
        ("burstgpt_first_rows.csv", (3, 2 / 113, 1976 / 3, 524 / 3)),
    ],
)
def test_a_public_log_gives_its_facts(ask, name, facts):
    (plan,) = ask(f"{ONE} --traffic {SHARED}/formats/request-traces/{name}")
    names = ("requests", "rate", "input_tokens", "output_tokens")
    assert [plan[name] for name in names] == pytest.approx(facts, rel=3e-4)


@needs_shared
def test_a_cache_without_limit_holds_what_mooncakes_hashes_repeat(ask, tmp_path):
    tiny = {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 128, "vocab_size": 256,
            "num_attention_heads": 1, "intermediate_size": 128}  # fmt: skip
    (tmp_path / "tiny.json").write_text(json.dumps(tiny))
    log = SHARED / "formats/request-traces/mooncake_conversation.jsonl"
    (plan,) = ask(f"plan serving tiny.json --device h200 --gpus 1 --traffic {log}")
    assert plan["pred_prefix_hit_rate"] == pytest.approx(0.294, abs=0.001)
