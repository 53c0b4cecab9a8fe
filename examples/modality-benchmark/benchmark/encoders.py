"""Turns clips, pictures and text into vectors, with pretrained models that stay frozen."""

import functools
import hashlib
import io
import zlib
from pathlib import Path
from typing import Any

import numpy
import soundfile
import soxr
import torch
import transformers
from PIL import Image

from .classifier import Views

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

WHISPER = "openai/whisper-base"
SIGLIP = "google/siglip-base-patch16-224"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

SAMPLE_RATE = 16_000
NGRAM_BUCKETS = 8192


class FileEncoder:
    """Keeps each file's vectors in a folder."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def encode(self, content: bytes, modality: str) -> Views:
        file = self.folder / f"{hashlib.sha256(content).hexdigest()}.npz"
        if not file.exists():
            views: dict[str, Any] = _encode_clip(content) if modality == "audio" else _encode_picture(content)
            unfinished = self.folder / "unfinished.npz"
            numpy.savez(unfinished, **views)
            unfinished.replace(file)
        with numpy.load(file) as saved:
            return dict(saved)


@functools.cache
def encode_text(text: str) -> Views:
    tokens = _load(transformers.AutoTokenizer, MINILM)(text, truncation=True, return_tensors="pt")
    with torch.no_grad():
        meaning = _load(transformers.AutoModel, MINILM)(**tokens).last_hidden_state[0].mean(0).numpy()

    padded = f" {text.lower()} "
    ngrams = numpy.zeros(NGRAM_BUCKETS, numpy.float32)
    for length in range(1, 6):
        for start in range(len(padded) - length + 1):
            ngrams[zlib.crc32(padded[start : start + length].encode()) % NGRAM_BUCKETS] = 1
    return {"meaning": meaning / numpy.linalg.norm(meaning), "n-grams": ngrams}


def _encode_clip(content: bytes) -> Views:
    channels, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    samples = soxr.resample(channels.mean(axis=1), rate, SAMPLE_RATE)
    extractor = _load(transformers.AutoFeatureExtractor, WHISPER)
    spectrogram = extractor(samples, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt").input_features

    # The encoder's own `forward` insists on 30 s, nearly all of which would be padding.
    encoder = _load(transformers.WhisperModel, WHISPER).encoder
    gelu = torch.nn.functional.gelu
    views = {}
    with torch.no_grad():
        states = gelu(encoder.conv2(gelu(encoder.conv1(spectrogram)))).transpose(1, 2)
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        for number, layer in enumerate(encoder.layers, 1):
            states = layer(states, None)
            if number % 2 == 0:
                views[f"layer {number}"] = torch.cat([states[0].mean(0), states[0].std(0)]).numpy()
    return views


def _encode_picture(content: bytes) -> Views:
    picture = Image.open(io.BytesIO(content)).convert("RGB")
    pixels = _load(transformers.AutoImageProcessor, SIGLIP)(picture, return_tensors="pt")
    with torch.no_grad():
        output = _load(transformers.SiglipVisionModel, SIGLIP)(**pixels)
    return {"pooled": output.pooler_output[0].numpy(), "patches": output.last_hidden_state[0].mean(0).numpy()}


@functools.cache
def _load(kind: Any, name: str) -> Any:
    return kind.from_pretrained(name)
