"""Models that run on this machine. They decode greedily, so the same input gives the same answer."""

import copy
import functools
import io
import threading
from typing import Any

import soundfile
import soxr
import torch
import transformers
from PIL import Image

from .models import Briefing, Media

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# One model already uses every core, and two at once would only get in each other's way.
_TURN = threading.Lock()

# Twice as fast where the processor has instructions for it, and far slower elsewhere.
_PRECISION = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32

_SAMPLE_RATE = 16_000


class Whisper:
    def __init__(self, name: str) -> None:
        self.processor = transformers.AutoProcessor.from_pretrained(name)
        self.model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=_PRECISION)

    def listen(self, clip: Media) -> str:
        channels, rate = soundfile.read(io.BytesIO(clip.content), dtype="float32", always_2d=True)
        samples = soxr.resample(channels.mean(axis=1), rate, _SAMPLE_RATE)
        is_long = len(samples) > 30 * _SAMPLE_RATE
        whole = {"truncation": False, "padding": "longest", "return_attention_mask": True} if is_long else {}
        heard = self.processor(samples, sampling_rate=_SAMPLE_RATE, return_tensors="pt", **whole).to(_PRECISION)
        with _TURN:
            tokens = self.model.generate(**heard, language="en", return_timestamps=is_long)
        return str(self.processor.decode(tokens[0], skip_special_tokens=True)).strip()


class VisionModel:
    def __init__(self, name: str) -> None:
        # Tiles would cost a pass each, and these pictures are no larger than one tile.
        self.processor = transformers.AutoProcessor.from_pretrained(name, do_image_splitting=False)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=_PRECISION)

    def look(self, picture: Media, question: str) -> str:
        image = Image.open(io.BytesIO(picture.content)).convert("RGB")
        content = [{"type": "image", "image": image}, {"type": "text", "text": question}]
        prompt = _prompt(self.processor, [{"role": "user", "content": content}]).to(_PRECISION)
        return _complete(self.model, self.processor, prompt, max_new_tokens=48)


class LanguageModel:
    def __init__(self, name: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=_PRECISION)
        self.having_read = functools.cache(self._read)

    def think(self, briefing: Briefing, question: str) -> str:
        messages = [*briefing.messages(), {"role": "user", "content": question}]
        state = copy.deepcopy(self.having_read(briefing))
        prompt = _prompt(self.tokenizer, messages)
        return _complete(self.model, self.tokenizer, prompt, max_new_tokens=24, cache=state)

    def _read(self, briefing: Briefing) -> Any:
        """The model's state after the briefing, which is the same for every case."""
        prompt = _prompt(self.tokenizer, briefing.messages(), for_answer=False)
        with _TURN, torch.no_grad():
            return self.model(**prompt, use_cache=True).past_key_values


def _prompt(processor: Any, messages: list[dict[str, Any]], for_answer: bool = True) -> Any:
    return processor.apply_chat_template(
        messages, add_generation_prompt=for_answer, tokenize=True, return_dict=True, return_tensors="pt"
    )


def _complete(model: Any, processor: Any, prompt: Any, **options: Any) -> str:
    with _TURN:
        tokens = model.generate(**prompt, do_sample=False, **options)
    return str(processor.decode(tokens[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)).strip()
