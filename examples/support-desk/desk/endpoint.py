"""A model behind an OpenAI-compatible endpoint."""

import base64
import os
from typing import Any

from openai import OpenAI
from openai.types.chat import ChatCompletionContentPartParam

from .models import Briefing, Media, Setting

LISTEN = "Write down what the speaker says, word for word. Then say in one sentence how the speaker sounds."


class Endpoint:
    def __init__(self, setting: Setting) -> None:
        if setting.key_env and setting.key_env not in os.environ:
            raise SystemExit(f"set {setting.key_env} to the key for {setting.url}")
        self.setting = setting
        # The client insists on a key, though a local server needs none.
        self.client = OpenAI(base_url=setting.url, api_key=os.environ[setting.key_env] if setting.key_env else "none")

    def listen(self, clip: Media) -> str:
        is_mp3 = clip.media_type == "audio/mpeg"
        if self.setting.chat:
            data = base64.b64encode(clip.content).decode()
            return self._about(
                {"type": "input_audio", "input_audio": {"data": data, "format": "mp3" if is_mp3 else "wav"}}, LISTEN
            )
        file = ("clip.mp3" if is_mp3 else "clip.wav", clip.content)
        return self.client.audio.transcriptions.create(model=self.setting.model, file=file).text

    def look(self, picture: Media, question: str) -> str:
        url = f"data:{picture.media_type};base64,{base64.b64encode(picture.content).decode()}"
        return self._about({"type": "image_url", "image_url": {"url": url}}, question)

    def think(self, briefing: Briefing, question: str) -> str:
        return self._chat([*briefing.messages(), {"role": "user", "content": question}])

    def _about(self, media: ChatCompletionContentPartParam, question: str) -> str:
        return self._chat([{"role": "user", "content": [media, {"type": "text", "text": question}]}])

    def _chat(self, messages: list[Any]) -> str:
        completion = self.client.chat.completions.create(model=self.setting.model, messages=messages, temperature=0)
        return completion.choices[0].message.content or ""
