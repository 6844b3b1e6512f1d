"""The JSON API of `gemmcast serve`."""

import http.client
import json
import socket
from urllib.parse import urlencode, urlsplit

import pytest

GEMM = {"m": 512, "n": 4096, "k": 4096, "device": "a100-sxm-80gb"}


@pytest.fixture
def port(serve):
    address = urlsplit(serve())
    assert address.hostname == "127.0.0.1"
    return address.port


@pytest.fixture
def get(port):
    def request(route, fields=(), status=200, method="GET", **options):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request(method, f"/api/{route}?{urlencode(fields)}", **options)
        response = connection.getresponse()
        body = response.read()
        connection.close()
        assert response.status == status, body
        return json.loads(body or "null")

    return request


def test_each_route_answers_as_the_command_does(get, ask):
    shape = "512x4096x4096 --device a100-sxm-80gb"
    predicted = get("predict", GEMM | {"dtype": "bf16"})["rows"][0]
    assert (
        predicted["pred_runtime_ms"] == ask(f"predict {shape} --dtype bf16")[0]["pred_runtime_ms"]
    )
    assert get("tune", GEMM | {"top": 3})["rows"] == ask(f"tune {shape} --top 3")
    advice = get("advise", GEMM | {"n": 50257})["rows"]
    assert advice and advice == ask("tune 512x50257x4096 --device a100-sxm-80gb --advise")
    fields = {"network": "resnet50", "device": "l40s", "batch": "1,8"}
    assert get("network", fields)["rows"] == ask("network resnet50 --device l40s --batch 1,8")
    fields = {"network": "resnet50", "device": "l40s,h100-sxm", "gpus": "1,2"}
    assert get("compare", fields)["rows"] == ask(
        "compare resnet50 --device l40s,h100-sxm --gpus 1,2"
    )
    assert "l40s" in [row["device"] for row in get("devices")["rows"]]
    assert {"network": "resnet50"} in get("networks")["rows"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("m", "0"),
        ("n", "many"),
        ("k", "--help"),
        ("device", "h1000"),
        ("dtype", "fp8"),
        ("tile", "9y"),
        ("power-limit", "-4"),
        ("colour", "red"),
    ],
)
def test_an_error_names_its_field(get, field, value):
    reply = get("predict", GEMM | {field: value}, status=400)
    assert reply["field"] == field
    assert reply["error"]


def test_no_request_can_name_a_file(get, tmp_path, gemmcast):
    (tmp_path / "net.json").write_text(gemmcast("network alexnet --show workload").stdout)
    (tmp_path / "gpu.json").write_text(gemmcast("devices l40s --format json").stdout)
    (tmp_path / "topo.txt").write_text("\tGPU0\tGPU1\nGPU0\t X \tNV4\nGPU1\tNV4\t X \n")
    gemmcast("network net.json --device gpu.json --link topo.txt --gpus 2")
    fine = {"network": "alexnet", "device": "l40s", "gpus": 2}
    for route in ("network", "compare"):
        for field, name in (("network", "net.json"), ("device", "gpu.json"), ("link", "topo.txt")):
            for path in (name, tmp_path / name):
                assert get(route, fine | {field: path}, status=400)["field"] == field
    for field in ("model", "input", "device-file", "candidates", "verify"):
        assert get("tune", GEMM | {field: "gpu.json"}, status=400)["field"] == field


def test_other_hosts_bodies_and_large_requests_are_refused(get, port):
    get("devices", headers={"Host": f"localhost:{port}"})
    for host in ("example.invalid", f"localhost.example.invalid:{port}", ""):
        get("devices", status=403, headers={"Host": host})
    get("devices", status=413, method="POST", headers={"Content-Length": "1000000000"})
    get("devices", status=403, headers={"Sec-Fetch-Site": "cross-site"})
    get("devices", status=405, method="DELETE")
    get("predict", {"device": "x" * 9000}, status=414)
    get("devices", status=431, headers={f"X-{at}": "x" * 4000 for at in range(8)})
    get("nothing", status=404)


def test_a_port_in_use_is_an_error(port, gemmcast):
    assert "in use" in gemmcast(f"serve --port {port}", status=1, timeout=60).stderr


def test_plans_take_a_config_as_the_body(get, ask):
    fields = {"config": "llama-3.1-8b", "device": "l40s", "tpot": 40}
    assert get("serving", fields)["rows"] == ask(
        "plan serving llama-3.1-8b --device l40s --tpot 40"
    )
    config = {"model_type": "gpt2", "n_layer": 2, "n_embd": 256, "n_head": 4, "vocab_size": 1000}
    reply = get("training", {"device": "l40s"}, method="POST", body=json.dumps(config))
    assert reply["rows"][0]["pred_fits"] and reply["section"]["charts"]
    assert get("serving", fields | {"tensor": 3}, status=400)["field"] == "tensor"
    get("serving", status=413, method="POST", headers={"Content-Length": "2000000"})


def test_stalled_clients_and_endless_headers_do_not_stop_the_others(get, port):
    stalled = [socket.create_connection(("127.0.0.1", port), timeout=60) for _ in range(40)]
    for connection in stalled:
        connection.sendall(b"GET /api/devices HTTP/1.1\r\nX-Slow: ")
    assert get("devices")["rows"]
    with pytest.raises(ConnectionError):
        for _ in range(200):
            stalled[0].sendall(b"x" * 2**20)
    for connection in stalled[1:]:
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    for connection in stalled:
        connection.close()


def test_a_long_comparison_is_refused_at_once(get):
    fields = {"network": "resnet152", "device": "all", "batch": "1:16:1", "gpus": "1:16:1"}
    assert "up to 2048 runs" in get("compare", fields, status=400)["error"]
