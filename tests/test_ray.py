"""The Ray Data adapter, on a real cluster that stays on loopback."""

import json
import os
import re
import socket
from importlib.util import find_spec
from pathlib import Path

import pytest
from bulk_support import echo, number_in
from fake_server import error
from pydantic import create_model

from shapecall import Model
from shapecall.ray import extract

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    if find_spec("xllamacpp"):
        Model("local:tiny", max_tokens=20).extract(bool, "Say true.")  # Fetches the weights.
    # Even with usage statistics off, Ray asks cloud metadata addresses where it is running,
    # unless this file says. The proxy would catch any such request, and show it below.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        for name, value in {
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache",
            "HOME": home,
            "http_proxy": address,
            "https_proxy": address,
            "no_proxy": "127.0.0.1,localhost",
            "RAY_USAGE_STATS_ENABLED": 0,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,  # On any system, this means loopback only.
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": 0,
        }.items():
            patch.setenv(name, str(value))
        import ray

        ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=200_000_000)
        try:
            yield ray
        finally:
            ray.shutdown()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_values_and_errors_are_rows(ray, server):
    server.always(lambda request: "no" if number_in(request) < 4 else echo(request))
    items = [{"id": n, "text": f"d {n}" if n < 11 else None} for n in range(12)]
    model, shape = Model("openai-chat:test", base_url=server.url), create_model("N", n=int)
    dataset = extract(
        ray.data.from_items(items), shape, model, column="text", workers=2, batch_size=2
    )
    rows = sorted(dataset.take_all(), key=lambda row: row["id"])
    assert [json.loads(row["value"]) for row in rows[4:11]] == [{"n": n} for n in range(4, 11)]
    causes = [row["value_error"] and row["value_error"].partition(":")[0] for row in rows]
    assert causes == ["InvalidOutputError"] * 4 + [None] * 7 + ["UsageError"]


def test_a_bad_key_fails_the_dataset(ray, server):
    server.always(error(401, "bad key"))
    model = Model("openai-chat:test", base_url=server.url)
    with pytest.raises(Exception, match="bad key"):
        extract(ray.data.from_items(["a"]), int, model, column="item").take_all()


def test_the_docs_example_on_the_embedded_model(ray):
    pytest.importorskip("xllamacpp")
    page = (Path(__file__).parent.parent / "docs/ray.md").read_text()
    [example] = re.findall("```py\n(.*?)```", page, re.DOTALL)
    exec(example, {"__name__": "__main__"})
