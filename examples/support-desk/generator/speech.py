"""Speaks a customer's words with Piper's voices, over a little hiss."""

import functools
from pathlib import Path
from random import Random

import numpy
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

SPEAKERS = ["ljspeech", "john"]
SAMPLE_RATE = 16_000

# Each is a root mean square, as a share of full scale.
CALM, ANGRY, HISS = 0.08, 0.3, 0.004


@functools.cache
def _voice(speaker: str) -> PiperVoice:
    stem = f"en/en_US/{speaker}/medium/en_US-{speaker}-medium.onnx"
    model, settings = (hf_hub_download("rhasspy/piper-voices", name) for name in (stem, f"{stem}.json"))
    return PiperVoice.load(model, settings)


def record(words: str, is_angry: bool, file: Path, random: Random) -> None:
    voice = _voice(random.choice(SPEAKERS))
    # Without the voice's own noise, a seed always gives the same clip.
    delivery = SynthesisConfig(length_scale=0.9 if is_angry else random.uniform(1, 1.2), noise_scale=0, noise_w_scale=0)
    speech = numpy.concatenate([chunk.audio_float_array for chunk in voice.synthesize(words, delivery)])
    speech = soxr.resample(speech, voice.config.sample_rate, SAMPLE_RATE)
    speech = numpy.pad(speech * (ANGRY if is_angry else CALM) / speech.std(), SAMPLE_RATE // 4)
    hiss = numpy.random.default_rng(random.getrandbits(32)).normal(0, HISS, len(speech))
    soundfile.write(file, (speech + hiss).clip(-1, 1), SAMPLE_RATE)
