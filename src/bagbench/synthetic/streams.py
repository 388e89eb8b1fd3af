"""Which random stream makes what. These are the authors' choices, so seed 0 gives their bags."""

TEST = 2  # shared by every size and seed


def training(seed: int) -> int:
    return 1000 * seed


def validation(seed: int) -> int:
    return 1000 * seed + 1


def model(seed: int) -> int:
    """The stream of a model's first weights and of the order of its batches."""
    return 1001 + seed
