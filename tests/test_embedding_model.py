"""The embedding model: its vectors, its files, and how they come from the hub."""

import multiprocessing
import random
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import brainlake as bl
import made_up_model as tiny
from onnx_model import OnnxModel
from support import WAIT, in_threads

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "a",
    "",
    " \n",
    "The quick brown fox jumps over the lazy dog.",
    "Crème brûlée à Zürich, s'il vous plaît!",
    "東京は日本の首都です。 Привет, мир. مرحبا 🙂",
    "[CLS] [SEP] tokens [MASK] in text\0\ufffd\u200b",
    "x" * 500,
    " ".join(f"Ticket {number} was closed." for number in range(200)),
]
LETTERS = [
    " ".join(random.Random(n).choices(tiny.WORDS, k=n)) for n in [*range(1, 35), 49, 60, 200]
]


def embed(model, texts):
    with bl.open("memory://", embedder=str(model)) as brain:
        return np.array(brain.embed_batch(texts))


def expected(texts, pool=lambda tokens: tokens.mean(0), **options):
    vectors = np.array([pool(tiny.token_vectors(text, **options)) for text in texts])
    return pytest.approx(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), abs=1e-3)


def unavailable(model, match):
    with pytest.raises(bl.ModelUnavailableError, match=match) as caught:
        embed(model, ["a"])
    assert caught.value.model == str(model)
    assert caught.value.help
    return caught.value


@pytest.fixture
def folder(tmp_path):
    def write(changes=None):
        for name, content in tiny.model_files(changes).items():
            (tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "model" / name).write_bytes(content)
        return tmp_path / "model"

    return write


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with tiny.Hub() as hub:
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
        yield hub


def test_the_default_model_matches_onnx_runtime():
    ours, reference = embed(DEFAULT, TEXTS), OnnxModel().embed(TEXTS)
    assert np.linalg.norm(ours, axis=1) == pytest.approx(1, abs=1e-5)
    assert (ours * reference).sum(1).min() > 0.9999


def test_a_vector_does_not_depend_on_its_batch_or_thread(folder):
    model = folder()
    alone = np.concatenate([embed(model, [text]) for text in LETTERS])
    for together in in_threads(lambda _: embed(model, LETTERS * 120)):
        assert (together == np.tile(alone, (120, 1))).all()


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda tokens: tokens.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda t: t[0]),
        ({"pooling_mode_max_tokens": True}, lambda tokens: tokens.max(0)),
        ({"pooling_mode": "lasttoken"}, lambda tokens: tokens[-1]),
    ],
)
def test_it_pools_as_its_files_say(folder, config, pool):
    assert embed(folder({"1_Pooling/config.json": config}), LETTERS) == expected(LETTERS, pool)


@pytest.mark.parametrize("family", ["distilbert", "mpnet", "roberta", "xlm-roberta"])
def test_it_runs_berts_kin(folder, family):
    weights = tiny.safetensors(tiny.weights_of(family))
    model = folder(
        {"config.json": tiny.CONFIG | {"model_type": family}, "model.safetensors": weights}
    )
    assert embed(model, LETTERS) == expected(LETTERS, family=family)


def test_a_bare_transformer_takes_the_mean_over_all_its_positions(folder):
    model = folder({"modules.json": None, "sentence_bert_config.json": None})
    assert embed(model, LETTERS) == expected(LETTERS, window=64)


def test_it_lowers_case_if_its_files_say_so(folder):
    model = folder({"sentence_bert_config.json": {"do_lower_case": True}})
    assert embed(model, ["A B c"]) == expected(["a b c"])


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_weights_may_be_half_floats_under_a_prefix(folder, dtype):
    weights = {f"bert.{name}": values for name, values in tiny.WEIGHTS.items()}
    full = embed(folder(), LETTERS)
    half = embed(folder({"model.safetensors": tiny.safetensors(weights, dtype)}), LETTERS)
    assert (full * half).sum(1).min() > 0.999
    assert (full != half).any()


def with_nan():
    name = "embeddings.LayerNorm.bias"
    return tiny.safetensors(tiny.WEIGHTS | {name: tiny.WEIGHTS[name] * np.nan})


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"config.json": None}, "has no config.json"),
        ({"config.json": b"{"}, "config.json is unreadable"),
        ({"config.json": tiny.CONFIG | {"model_type": "t5"}}, 'architecture is "t5"'),
        ({"config.json": tiny.CONFIG | {"hidden_act": "relu"}}, "relu"),
        ({"config.json": tiny.CONFIG | {"position_embedding_type": "alibi"}}, "alibi"),
        ({"config.json": tiny.CONFIG | {"num_attention_heads": 0}}, "0 heads"),
        ({"config.json": tiny.CONFIG | {"hidden_size": 2**40}}, "has the shape"),
        ({"config.json": tiny.CONFIG | {"num_hidden_layers": 2**40}}, "no tensor encoder.layer.2"),
        ({"modules.json": [{"path": "", "type": "models.Dense"}]}, "Dense"),
        ({"modules.json": []}, "modules"),
        ({"1_Pooling/config.json": {"pooling_mode_weightedmean_tokens": True}}, "weightedmean"),
        ({"sentence_bert_config.json": {"max_seq_length": 0}}, "window"),
        ({"tokenizer.json": b"[]"}, "tokenizer.json is unreadable"),
        (
            {"tokenizer.json": tiny.model_files()["tokenizer.json"].replace(b'"a":1', b'"a":99')},
            "tok",
        ),
        ({"model.safetensors": None}, "has no model.safetensors"),
        ({"model.safetensors": tiny.safetensors(tiny.WEIGHTS)[:-1]}, "safetensors is unreadable"),
        ({"model.safetensors": with_nan()}, "not a number"),
    ],
)
def test_a_model_that_cannot_run_is_refused(folder, changes, says):
    assert not unavailable(folder(changes), says).retryable


def test_a_path_that_is_no_folder_is_not_sent_to_the_hub(hub, tmp_path):
    for name in (tmp_path / "absent", "../absent", "a/b/c", "a b", "a?b"):
        unavailable(name, "no such folder")
    assert hub.requests == []


@pytest.mark.parametrize("name", ["acme/tiny", "acme/old"])
def test_it_is_fetched_once_and_silently(hub, name, capfd):
    del hub.files["sentence_bert_config.json"]
    assert embed(name, ["a b"]) == expected(["a b"])
    hub.requests.clear()
    assert embed(name, ["c"]) == expected(["c"])
    assert hub.requests == []
    assert capfd.readouterr() == ("", "")


def test_the_cache_is_the_one_that_the_hubs_own_client_reads(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    embed("acme/tiny", ["a"])
    (tmp_path / "plain").touch()
    for name, content in hub.files.items():
        path = hf_hub_download(
            "acme/tiny", name, cache_dir=tmp_path / "cache", local_files_only=True
        )
        assert Path(path).read_bytes() == content
        assert stat.S_IMODE(Path(path).stat().st_mode) == stat.S_IMODE(
            (tmp_path / "plain").stat().st_mode
        )
    assert not (tmp_path / "home").exists()


def test_offline_uses_the_cache_alone(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    unavailable("acme/tiny", "HF_HUB_OFFLINE")
    assert hub.requests == []
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    embed("acme/tiny", ["a"])
    monkeypatch.setenv("HF_HUB_OFFLINE", "TRUE")
    assert embed("acme/tiny", ["b"]) == expected(["b"])


@pytest.mark.parametrize("where", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_to_no_other_host(hub, monkeypatch, tmp_path, where):
    hub.token = "hf_made_up"
    unavailable("acme/tiny", "HF_TOKEN")
    if where == "variable":
        monkeypatch.setenv("HF_TOKEN", hub.token)
    else:
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home/token").write_text(f"{hub.token}\n")
    embed("acme/tiny", ["a"])
    assert dict(hub.requests)["/weights"] is None


def test_an_unknown_or_unrunnable_model_is_refused_before_its_weights_are_fetched(hub):
    assert not unavailable("acme/other", "does not offer").retryable
    hub.files = tiny.model_files({"config.json": {"model_type": "t5"}})
    unavailable("acme/tiny", "t5")
    assert "/weights" not in dict(hub.requests)


@pytest.mark.parametrize(("fault", "value"), [("status", 503), ("cut", 1000)])
def test_a_failed_fetch_leaves_nothing_in_the_way(hub, tmp_path, fault, value):
    setattr(hub, fault, value)
    assert unavailable("acme/tiny", "fetching it").retryable
    assert not [*tmp_path.rglob("*.safetensors"), *tmp_path.rglob(".tmp*")]
    setattr(hub, fault, None)
    assert embed("acme/tiny", ["a"]) == expected(["a"])


def test_a_damaged_file_in_the_cache_is_named_and_can_be_fetched_again(hub, tmp_path):
    in_threads(lambda _: embed("acme/tiny", ["a"]))
    (weights,) = tmp_path.rglob("model.safetensors")
    weights.write_bytes(b"damaged")
    unavailable("acme/tiny", f"{weights}.*delete")
    weights.unlink()
    assert embed("acme/tiny", ["a"]) == expected(["a"])


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    shutil.copy(__file__, tmp_path / "home")
    unavailable("acme/tiny", "HF_HUB_CACHE")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_embeds(folder):
    model = folder()
    before = embed(model, LETTERS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for texts in (LETTERS, LETTERS[:1]):
            assert (pool.apply_async(embed, (model, texts)).get(WAIT) == before[: len(texts)]).all()
