"""A tiny BERT with random weights, worked out plainly in numpy, and a hub on loopback to serve it.

Its sizes are odd on purpose: none fills a vector register or a panel of the encoder.
"""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

WIDTH, HEADS, INNER, LAYERS, WINDOW = 42, 2, 70, 2, 60
WORDS = ["?", *"abcdefghijklmnopqrstuvwxyz"]
COMMIT = "c" * 40
CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "max_position_embeddings": 64,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "vocab_size": len(WORDS),
}


# What other architectures call BERT's tensors.
NAMES = {
    "distilbert": {
        "encoder.": "transformer.",
        "self.query": "q_lin",
        "self.key": "k_lin",
        "self.value": "v_lin",
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
    },
    "mpnet": {
        "self.query": "attn.q",
        "self.key": "attn.k",
        "self.value": "attn.v",
        "attention.output.dense": "attention.attn.o",
        "attention.output.LayerNorm": "attention.LayerNorm",
    },
}


def made_up_weights():
    random = np.random.default_rng(0)
    shapes = {
        "embeddings.word_embeddings.weight": (len(WORDS), WIDTH),
        "embeddings.position_embeddings.weight": (64, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
        "encoder.relative_attention_bias.weight": (32, HEADS),
    }
    parts = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in range(LAYERS):
        for name, shape in {
            "attention.self.query": (WIDTH, WIDTH),
            "attention.self.key": (WIDTH, WIDTH),
            "attention.self.value": (WIDTH, WIDTH),
            "attention.output.dense": (WIDTH, WIDTH),
            "attention.output.LayerNorm": (WIDTH,),
            "intermediate.dense": (INNER, WIDTH),
            "output.dense": (WIDTH, INNER),
            "output.LayerNorm": (WIDTH,),
        }.items():
            parts[f"encoder.layer.{layer}.{name}"] = shape
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {
        name: random.normal("Norm.weight" in name, 0.03 if name.endswith("bias") else 0.15, shape)
        for name, shape in shapes.items()
    }


WEIGHTS = made_up_weights()


def weights_of(family):
    def renamed(name):
        for old, new in NAMES.get(family, {}).items():
            name = name.replace(old, new)
        return name

    return {renamed(name): values for name, values in WEIGHTS.items()}


def relative_bias(count):
    after = np.arange(count) - np.arange(count)[:, None]
    far = np.minimum(8 + 2 * np.log2(np.maximum(abs(after), 8) / 8), 15).astype(int)
    buckets = np.where(abs(after) < 8, abs(after), far) + 16 * (after > 0)
    return WEIGHTS["encoder.relative_attention_bias.weight"][buckets].transpose(2, 0, 1)


def safetensors(weights, dtype="F32"):
    header, data = {}, b""
    for name, values in weights.items():
        cells = values.astype("<f2" if dtype == "F16" else "<f4")
        cells = (cells.view("<u4") >> 16).astype("<u2") if dtype == "BF16" else cells
        span = [len(data), len(data) + cells.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": span}
        data += cells.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def model_files(changes=None):
    """Return the model's files by name. A change is bytes, JSON, or None to leave a file out."""
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    files = {
        "config.json": CONFIG,
        "modules.json": [
            {"path": "", "type": "sentence_transformers.models.Transformer"},
            {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
        ],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": WINDOW},
        "tokenizer.json": tokenizer.to_str().encode(),
        "model.safetensors": safetensors(WEIGHTS),
    }
    return {
        name: content if isinstance(content, bytes) else json.dumps(content).encode()
        for name, content in (files | (changes or {})).items()
        if content is not None
    }


def token_vectors(text, window=WINDOW, family="bert"):
    def linear(name, x):
        return x @ WEIGHTS[f"{name}.weight"].T + WEIGHTS[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * WEIGHTS[f"{name}.LayerNorm.weight"] + WEIGHTS[f"{name}.LayerNorm.bias"]

    ids = np.array([WORDS.index(word) for word in text.split()][:window])
    # Some count on from 1, the padding token's id, and give that token no place.
    from_padding = family not in ("bert", "distilbert")
    places = 1 + np.cumsum(ids != 1) * (ids != 1) if from_padding else np.arange(len(ids))
    x = WEIGHTS["embeddings.word_embeddings.weight"][ids]
    x = x + WEIGHTS["embeddings.position_embeddings.weight"][places]
    if family not in NAMES:
        x = x + WEIGHTS["embeddings.token_type_embeddings.weight"][0]
    x = norm("embeddings", x)
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        query, key, value = (
            linear(f"{layer}.attention.self.{part}", x).reshape(len(ids), HEADS, -1)
            for part in ("query", "key", "value")
        )
        scores = np.exp(np.einsum("ihd,jhd->hij", query, key) / math.sqrt(WIDTH / HEADS))
        scores *= np.exp(relative_bias(len(ids))) if family == "mpnet" else 1
        mixed = np.einsum("hij,jhd->ihd", scores / scores.sum(2, keepdims=True), value)
        mixed = linear(f"{layer}.attention.output.dense", mixed.reshape(x.shape))
        x = norm(f"{layer}.attention.output", x + mixed)
        inner = linear(f"{layer}.intermediate.dense", x)
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        x = norm(f"{layer}.output", x + linear(f"{layer}.output.dense", inner))
    return x


class Hub(ThreadingHTTPServer):
    """Serves `files` as the model acme/tiny, which was once named acme/old.

    As on the real hub, the weights come from another host, here named localhost.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequest)
        self.files, self.requests = model_files(), []
        self.token = self.status = self.cut = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class HubRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, token = self.server, self.headers["authorization"]
        hub.requests.append((self.path, token))
        model, _, rest = self.path.partition("/resolve/")
        file = rest.partition("/")[2]
        if self.path == "/weights":
            self.reply(200, hub.files["model.safetensors"], cut=hub.cut)
        elif hub.status or (hub.token and token != f"Bearer {hub.token}"):
            self.reply(hub.status or 401)
        elif model == "/acme/old":
            self.reply(307, location=f"/acme/tiny/resolve/{rest}")
        elif model != "/acme/tiny" or file not in hub.files:
            self.reply(404)
        elif file == "model.safetensors":
            self.reply(302, location=f"http://localhost:{hub.server_port}/weights")
        else:
            self.reply(200, hub.files[file], **{"x-repo-commit": COMMIT})

    do_HEAD = do_GET

    def reply(self, status, body=b"", cut=None, **headers):
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body), "connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass
