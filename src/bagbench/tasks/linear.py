"""The linear floor's fit: a task's linear model of standardised features, tuned on validation."""

from typing import NamedTuple

from bagbench.tasks.base import Array, Task

CLIP = 5.0  # standard deviations; a nearly constant training feature can later be huge

Labelled = tuple[Array, Array]  # (B, M) features, and their labels


class Floor(NamedTuple):
    centre: Array
    scale: Array
    weight: Array  # (outputs, M), of the standardised features
    bias: Array

    def __call__(self, features: Array) -> Array:
        """The task's outputs: (B,), or (B, K) for more than two classes."""
        standard = ((features - self.centre) / self.scale).clip(-CLIP, CLIP)
        outputs: Array = standard @ self.weight.T + self.bias
        return outputs[:, 0] if len(self.bias) == 1 else outputs


def fit_floor(task: Task, train: Labelled, val: Labelled, c: float | None = None) -> Floor:
    from sklearn.preprocessing import StandardScaler  # it takes a second, and only fitting needs it

    scaler = StandardScaler()
    fits = task.linear_fits(scaler.fit_transform(train[0]).clip(-CLIP, CLIP), train[1], c)
    floors = (Floor(scaler.mean_, scaler.scale_, *fit) for fit in fits)
    return min(floors, key=lambda floor: task.validation_loss(val[1], floor(val[0])))
