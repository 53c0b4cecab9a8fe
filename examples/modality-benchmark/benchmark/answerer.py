"""The agent. It works out the task from the question's words, and answers from the file or from its text."""

from collections.abc import Callable, Sequence

from a2a.types import Part

from desk.agent import Agent

from .classifier import Classifier, Tuned, Views, tune
from .encoders import FileEncoder, encode_text
from .items import MEDIA_TYPES, TRAINING_QUESTIONS, Item, Task
from .transcripts import Transcripts


class Answerer:
    def __init__(self, encoder: FileEncoder) -> None:
        self.encoder = encoder
        examples = [(encode_text(words), task) for task, wordings in TRAINING_QUESTIONS.items() for words in wordings]
        self.questions = Classifier(examples, ["meaning", "n-grams"], penalty=0.1)
        # By the task's name, and the modality of the part that it answers from.
        self.skills: dict[tuple[str, str], Tuned] = {}

    def learn(self, task: Task, transcripts: Transcripts) -> float:
        """Trains both sides of a task, and returns what the file gains over its text on the tuning items."""

        def train(encode: Callable[[Item], Views]) -> Tuned:
            return tune(*([(encode(item), item.answer) for item in split] for split in (task.train, task.tune)))

        native = train(lambda item: self.encoder.encode(item.file.read_bytes(), task.modality))
        text = train(lambda item: encode_text(transcripts.read(item.digest)))
        self.skills[task.name, task.modality] = native
        self.skills[task.name, "text"] = text
        return native.accuracy - text.accuracy

    def understand(self, question: str) -> str:
        return self.questions.predict(encode_text(question))

    def answer(self, parts: Sequence[Part]) -> str:
        question, evidence = parts
        modality = evidence.media_type.partition("/")[0] if evidence.raw else "text"
        skill = self.skills.get((self.understand(question.text), modality))
        if not skill:
            return "I do not understand the question."
        features = self.encoder.encode(evidence.raw, modality) if evidence.raw else encode_text(evidence.text)
        return skill.classifier.predict(features)

    def agent(self) -> Agent:
        description = "Answers a question about a clip, a picture or its text."
        return Agent("answerer", description, list(MEDIA_TYPES.values()), self.answer)
