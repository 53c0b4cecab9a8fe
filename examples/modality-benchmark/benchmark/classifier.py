"""Ridge regression on one-hot answers. It has a closed form, so training is quick and needs no seed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy
from numpy.typing import NDArray

Vector = NDArray[numpy.float32]
# Several vectors for one input, by name, of which tuning chooses one or all.
Views = dict[str, Vector]
Example = tuple[Views, str]

# A tie goes to the earlier one.
PENALTIES = (0.1, 0.3, 0.03, 1.0, 0.01)


class Classifier:
    def __init__(self, examples: Sequence[Example], views: Sequence[str], penalty: float) -> None:
        self.answers = sorted({answer for _, answer in examples})
        self.scales = {}
        for view in views:
            vectors = numpy.stack([features[view] for features, _ in examples])
            deviation = vectors.std(axis=0)
            # The added terms keep a feature that hardly varies from being magnified.
            self.scales[view] = (vectors.mean(axis=0), deviation + deviation.mean() + 1e-6)
        inputs = numpy.stack([self._standardise(features) for features, _ in examples])
        targets = numpy.array([[answer == each for each in self.answers] for _, answer in examples], numpy.float32)
        self.prior = targets.mean(axis=0)
        kernel = inputs @ inputs.T + penalty * numpy.eye(len(inputs), dtype=numpy.float32)
        self.weights = inputs.T @ numpy.linalg.solve(kernel, targets - self.prior)

    def predict(self, features: Views) -> str:
        return self.answers[int((self._standardise(features) @ self.weights + self.prior).argmax())]

    def _standardise(self, features: Views) -> Vector:
        vectors = [(features[view] - mean) / scale for view, (mean, scale) in self.scales.items()]
        joined: Vector = numpy.concatenate([vector / (numpy.linalg.norm(vector) + 1e-6) for vector in vectors])
        return joined


@dataclass(frozen=True)
class Tuned:
    classifier: Classifier
    # On the tuning examples, before the classifier was trained on them too.
    accuracy: float


def tune(training: Sequence[Example], tuning: Sequence[Example]) -> Tuned:
    """Chooses the views and the penalty that do best on `tuning`, and then trains on both sets."""

    def accuracy(setting: tuple[list[str], float]) -> float:
        classifier = Classifier(training, *setting)
        return sum(classifier.predict(features) == answer for features, answer in tuning) / len(tuning)

    names = list(training[0][0])
    choices = [names, *([name] for name in names)]
    best = max(((views, penalty) for views in choices for penalty in PENALTIES), key=accuracy)
    return Tuned(Classifier([*training, *tuning], *best), accuracy(best))
