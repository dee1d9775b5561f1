import pytest
from loopback import say

from wardian import UsageError
from wardian.runtime.settings import Settings

CONFIG = """
app: {port: "${PORT:3000}"}
inference:
  defaultBackend: "${HYPHA_INFERENCE_DEFAULT_BACKEND:vllm}"
  backends:
    vllm:
      baseUrl: "${MY_SERVER:}"
servingCache:
  store: sqlite  # kept between runs
  ttlMs: "${HYPHA_SERVING_CACHE_TTL_MS:5000000}"
  sqlite: {path: ./kept/serving.sqlite}
workCache:
  store: off
  trees:
    PromptPrefixTree: {ttlMs: 7, maxEntries: 9}
    ToolTree: {enabled: false, ttlMs: 7}
"""


def test_a_config_yaml_chooses_the_back_end_and_the_cache(loopback, cli, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text(CONFIG)
    monkeypatch.delenv("WARDIAN_MODEL")
    monkeypatch.setenv("MY_SERVER", loopback.url)
    loopback.script(say("same"))
    for _ in range(2):
        assert cli.json("--config", tmp_path / "config.yaml", "--prompt", "hi")["output"] == "same"
    assert ["cache_salt" in request for request in loopback.requests] == [True]


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_variable_beats_the_file_and_a_flag_beats_both(saved, tmp_path, monkeypatch):
    (tmp_path / "config.yml").write_text(CONFIG, saved, newline="\r\n")
    monkeypatch.setenv("HYPHA_WORKCACHE_PROMPT_PREFIX_TTL_MS", "8")
    caches = Settings({"serving_cache": "memory"}, tmp_path / "config.yml").chosen["caches"]
    trees = dict(caches.work.trees)
    assert (caches.serving.store, caches.serving.ttl_ms, caches.work.store) == ("memory", 5_000_000, "off")
    assert caches.serving.sqlite_path.endswith("/kept/serving.sqlite")
    assert (trees["prompt_prefix"].ttl_ms, trees["prompt_prefix"].max_entries, trees["tool"].ttl_ms) == (8, 9, 0)


@pytest.mark.parametrize(
    ("text", "said"),
    [("a: [", r"config.yaml:\d"), ("- a", "must hold sections"), ("workCache: {enabled: maybe}", "true or false")],
)
def test_a_bad_config_yaml_is_explained(text, said, tmp_path):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UsageError, match=said):
        Settings({}, tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("HYPHA_SERVING_CACHE", "disk", "off, memory, sqlite or redis"),
        ("HYPHA_SERVING_CACHE_MODE", "rw", "HYPHA_SERVING_CACHE_MODE must be one of .*readwrite"),
        ("HYPHA_SERVING_CACHE_SINGLEFLIGHT", "maybe", "true or false"),
        ("WARDIAN_WORKCACHE_TOOL_TTL_MS", "1h", "WARDIAN_WORKCACHE_TOOL_TTL_MS must be a whole number"),
        ("HYPHA_WORKCACHE_UNKNOWN_EVENT_POLICY", "reject", "must be ignore"),
        ("HYPHA_WORKCACHE", "redis", "Set REDIS_URL"),
    ],
)
def test_a_bad_variable_is_named(variable, value, said, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=said):
        Settings({})


@pytest.mark.parametrize(
    ("section", "stores"),
    [
        ("{enabled: false, store: sqlite}", "off"),
        ("{enabled: true}", "memory"),
        ("{enabled: yes, store: sqlite}", "sqlite"),
    ],
)
def test_enabled_switches_a_cache(section, stores, tmp_path):
    (tmp_path / "config.yaml").write_text(f"servingCache: {section}\nworkCache: {section}")
    caches = Settings({}, tmp_path / "config.yaml").chosen["caches"]
    assert (caches.serving.store, caches.work.store) == (stores, stores)


def test_the_variables_of_hyphas_readme_choose_a_back_end_and_both_caches(loopback, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("WARDIAN_MODEL")
    (tmp_path / ".env").write_text(
        f"HYPHA_INFERENCE_DEFAULT_BACKEND=sglang\nSGLANG_BASE_URL={loopback.url}\nHYPHA_SERVING_CACHE=sqlite\n"
        f"HYPHA_SERVING_CACHE_SQLITE_PATH={tmp_path / 'replies.sqlite'}\nHYPHA_WORKCACHE=memory\n"
        "HYPHA_WORKCACHE_PROMPT_BUDGET_TOKENS=4096\nHYPHA_WORKCACHE_UNKNOWN_EVENT_POLICY=ignore\n"
    )
    loopback.script(say("same"))
    assert [cli.json("--env-file", tmp_path / ".env", "--prompt", "hi")["output"] for _ in range(2)] == ["same"] * 2
    assert (len(loopback.requests), (tmp_path / "replies.sqlite").exists()) == (1, True)
