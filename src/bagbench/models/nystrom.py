"""TransMIL as Shao et al. (2021) built it for slides, with Nyström attention."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.models.interface import Output
from bagbench.tasks import Task


def pseudo_inverse(matrices: Tensor, iterations: int) -> Tensor:
    """Nyströmformer's iteration towards the Moore–Penrose inverses of (H, L, L) matrices."""
    sizes = matrices.abs()
    inverse = matrices.mT / (sizes.sum(dim=-1).max() * sizes.sum(dim=-2).max())
    eye = torch.eye(matrices.shape[-1], device=matrices.device, dtype=matrices.dtype)
    for _ in range(iterations):
        product = matrices @ inverse
        inverse = inverse @ (13 * eye - product @ (15 * eye - product @ (7 * eye - product))) / 4
    return inverse


def _softmax_kernel(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.mT / math.sqrt(keys.shape[-1])).softmax(dim=-1)


class NystromAttention(nn.Module):
    """Self-attention over N tokens through L landmarks, in time and memory linear in N."""

    def __init__(
        self, width: int, heads: int, landmarks: int, iterations: int, value_kernel: int
    ) -> None:
        super().__init__()
        self.heads, self.landmarks, self.iterations = heads, landmarks, iterations
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)
        self.convolution = None
        if value_kernel:
            shape = (value_kernel, 1)
            self.convolution = nn.Conv2d(
                heads, heads, shape, padding="same", groups=heads, bias=False
            )

    def forward(
        self, tokens: Tensor, diagonal: bool = False, later: Sequence[int] = ()
    ) -> tuple[Tensor, Tensor | None]:
        """(N, D) to (N, D) and, if asked, the (N,) diagonal of the heads' mean attention map.

        `later` has the tokens of each slide after the first. No convolution spans two slides.
        """
        count = len(tokens)
        padded = F.pad(tokens, (0, 0, -count % self.landmarks, 0))  # zeros in front
        q, k, v = self.qkv(padded).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        q_marks, k_marks = (x.unflatten(1, (self.landmarks, -1)).mean(dim=2) for x in (q, k))
        inverse = pseudo_inverse(_softmax_kernel(q_marks, k_marks), self.iterations)  # (H, L, L)

        # The fused kernel needs a batch axis, and never stores an (H, N, L) map.
        summary = inverse @ F.scaled_dot_product_attention(q_marks[None], k[None], v[None])
        mixed = F.scaled_dot_product_attention(q[None], k_marks[None], summary)[0]  # (H, N, d)
        if self.convolution:  # along the tokens, with one kernel for all of a head's values
            slides = v.split([len(padded) - sum(later), *later], dim=1)
            mixed = mixed + torch.cat([self.convolution(own[None])[0] for own in slides], dim=1)
        output = self.out(mixed.transpose(0, 1).flatten(1)[-count:])
        if not diagonal:
            return output, None
        by_head = [
            torch.linalg.vecdot(
                _softmax_kernel(q[head], k_marks[head]) @ inverse[head],
                _softmax_kernel(q_marks[head], k[head]).T,
            )
            for head in range(self.heads)
        ]
        return output, torch.stack(by_head).mean(dim=0)[-count:]


class PositionEncoding(nn.Module):
    """Depthwise convolutions over the tokens laid out as a square, each added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, size, padding=size // 2, groups=width) for size in (7, 5, 3)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        side = math.isqrt(len(tokens))
        square = tokens.view(1, side, side, -1).permute(0, 3, 1, 2)  # channels last in memory
        encoded = sum((convolve(square) for convolve in self.convolutions), start=square)
        return encoded.permute(0, 2, 3, 1).reshape_as(tokens)


class NystromMIL(nn.Module):
    def __init__(
        self,
        width: int,
        embedding: int,
        heads: int,
        landmarks: int,
        iterations: int,
        value_kernel: int,
        dropout: float,
        task: Task,
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(width, embedding), nn.ReLU(inplace=True))
        self.class_token = nn.Parameter(torch.randn(1, embedding))
        self.norms = nn.ModuleList(nn.LayerNorm(embedding) for _ in range(3))
        self.first = NystromAttention(embedding, heads, landmarks, iterations, value_kernel)
        self.position = PositionEncoding(embedding)
        self.second = NystromAttention(embedding, heads, landmarks, iterations, value_kernel)
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(embedding, task.outputs)

    def forward(self, batch: Batch) -> Output:
        """The patch scores cost as much as a layer, so training leaves them out."""
        slides, pooled = batch.by_slide(), defaultdict(list)
        owners = torch.searchsorted(batch.sizes.cumsum(0), slides.sizes.cumsum(0)).tolist()
        for owner, patches in zip(owners, slides.split(self.embed(batch.features)), strict=True):
            pooled[owner].append(patches)
        bags = [self._bag(own) for own in pooled.values()]
        scores = [bag_scores for _, bag_scores in bags if bag_scores is not None]
        logits = torch.stack([logit for logit, _ in bags]).squeeze(1)
        return Output(logits, torch.cat(scores) if scores else None)

    def _bag(self, slides: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
        """Each slide is filled up to a square of its own, with its first patches again."""
        squares = [(math.isqrt(len(patches) - 1) + 1) ** 2 for patches in slides]
        filled = [(own, own[: size - len(own)]) for own, size in zip(slides, squares, strict=True)]
        tokens = torch.cat([self.class_token, *(part for parts in filled for part in parts)])

        tokens = tokens + self.dropout(self.first(self.norms[0](tokens), later=squares[1:])[0])
        tokens = torch.cat([tokens[:1], *map(self.position, tokens[1:].split(squares))])
        mixed, diagonal = self.second(self.norms[1](tokens), not self.training, squares[1:])
        logit = self.classifier(self.norms[2](tokens[0] + self.dropout(mixed[0])))
        if diagonal is None:
            return logit, None
        scores = zip(diagonal[1:].split(squares), slides, strict=True)
        return logit, torch.cat([own[: len(patches)] for own, patches in scores])
