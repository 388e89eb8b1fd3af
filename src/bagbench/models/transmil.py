"""TransMIL as Harvey et al. use it: exact attention (eq. 4) at the width of the features."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.io.errors import InputError
from bagbench.models.interface import Output, Stack
from bagbench.models.layers import Affine, Linear, per_cell

KERNELS = (3, 5, 7)


class SelfAttention(nn.Module):
    """The weights of a pre-norm residual layer."""

    def __init__(self, width: int, cells: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        template = nn.MultiheadAttention(width, heads)
        self.norm = Affine(nn.LayerNorm(width), cells)
        self.qkv_weight = per_cell(template.in_proj_weight, cells)  # (C, 3M, M)
        self.qkv_bias = per_cell(template.in_proj_bias, cells)
        self.out = Affine(template.out_proj, cells)

    def layers(self) -> Iterator["_Layer"]:
        """Each cell's layer, with the norm's gain and bias moved into the projection after it."""
        weight = self.qkv_weight * self.norm.weight[:, None]
        bias = self.qkv_bias + (self.norm.bias[:, None] @ self.qkv_weight.mT).squeeze(1)
        for parts in zip(weight, bias, self.out.weight, self.out.bias, strict=True):
            yield _Layer(self.heads, *parts)


@dataclass(frozen=True)
class _Layer:
    heads: int
    qkv_weight: Tensor  # (3M, M), for inputs of mean 0 and variance 1
    qkv_bias: Tensor
    out_weight: Tensor  # (M, M)
    out_bias: Tensor

    def all_tokens(self, tokens: Batch, normed: Tensor, token: Tensor, rows: Tensor) -> Tensor:
        """(T, M) every token's output. `tokens` and `normed` have zeros in the class token's rows.

        The class token joins after the projection, whose input then needs no gradient.
        """
        qkv = F.linear(normed, self.qkv_weight, self.qkv_bias)
        qkv.index_add_(0, rows, F.linear(_normed(token), self.qkv_weight).expand(len(rows), -1))
        if qkv.is_cpu:  # a bag at a time stays in the cache, and has no padding
            mixed = torch.cat([self._attend(bag[None], None)[0] for bag in tokens.split(qkv)])
        else:
            mask = tokens.mask[:, None, None] if len(tokens) > 1 else None
            mixed = tokens.unpad(self._attend(tokens.pad(qkv), mask))
        output = F.linear(mixed, self.out_weight, self.out_bias).add_(tokens.features)
        return output.index_add_(0, rows, token.expand(len(rows), -1))

    def _attend(self, qkv: Tensor, mask: Tensor | None) -> Tensor:
        """(B, L, 3M) to (B, L, M)."""
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in qkv.chunk(3, 2))
        return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)

    def first_token(self, first: Tensor, others: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The first tokens' output (B, M), and their attention (B, L) to the (B, L, M) others.

        With one query, the key and value matrices are cheaper to apply to the query and to the
        average than to every token. The key bias cancels in the softmax.
        """
        own, others = _normed(first), _normed(others)
        w_q, w_k, w_v = self.qkv_weight.unflatten(0, (3, self.heads, -1))  # (H, d, M)
        b_q, _, b_v = self.qkv_bias.unflatten(0, (3, self.heads, -1))  # (H, d)
        query = F.linear(own, w_q.flatten(0, 1)).unflatten(1, b_q.shape) + b_q
        query = query / b_q.shape[1] ** 0.5
        probe = torch.einsum("bhd,hdm->bhm", query, w_k).contiguous()
        scores = (others @ probe.mT).masked_fill(~mask[..., None], -torch.inf)  # (B, L, H)
        weights = torch.cat([own[:, None] @ probe.mT, scores], 1).softmax(1)
        average = torch.addcmul(weights[:, 1:].mT @ others, weights[:, :1].mT, own[:, None])
        mixed = torch.einsum("bhm,hdm->bhd", average, w_v) + b_v
        output = F.linear(mixed.flatten(1), self.out_weight, self.out_bias)
        return first + output, weights[:, 1:].mean(2)


def _normed(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


class TransMIL(Stack):
    def __init__(self, width: int, cells: int, heads: int) -> None:
        super().__init__(cells)
        if width % heads:
            raise InputError(
                f"transmil's {heads} heads do not divide the {width} features. Set "
                "`options: {heads: ...}` for transmil in overrides."
            )
        self.token = per_cell(torch.randn(width), cells)
        self.first = SelfAttention(width, cells, heads)
        self.convs = nn.ModuleList(
            Affine(nn.Conv1d(width, width, kernel, groups=width), cells) for kernel in KERNELS
        )
        self.last = SelfAttention(width, cells, heads)
        self.classifier = Linear(width, 1, cells)

    def _convolve(self, cell: int, x: Tensor) -> Tensor:
        """The identity plus the depthwise convolutions, as one kernel, for x of (B, L, M)."""
        reach = max(KERNELS) // 2
        kernel, bias = F.pad(x.new_ones(1), (reach, reach)), x.new_zeros(1)
        for width, conv in zip(KERNELS, self.convs, strict=True):
            assert isinstance(conv, Affine)
            kernel = kernel + F.pad(conv.weight[cell], (reach - width // 2,) * 2)  # (M, 1, 7)
            bias = bias + conv.bias[cell]
        image = x[:, :, None].permute(0, 3, 1, 2)  # (B, M, L, 1), channels last in memory
        mixed = F.conv2d(image, kernel[..., None], bias, padding=(reach, 0), groups=x.shape[2])
        return mixed.squeeze(3).mT

    def forward(self, batch: Batch) -> Output:
        sizes = batch.sizes + 1
        place = batch.mask.cumsum(1).to(batch.features) / (batch.mask.sum(1, keepdim=True) + 1)
        placed = batch.features + batch.unpad(place)[:, None]  # token j gains j / (S + 1)
        rows = torch.arange(len(placed), device=placed.device) + batch.owner + 1
        class_rows = batch.to_device(sizes.cumsum(0) - sizes)
        x = placed.new_zeros(int(sizes.sum()), placed.shape[1]).index_copy_(0, rows, placed)
        tokens, normed, slides = Batch(x, sizes), _normed(x), batch.by_slide()
        logits, scores = [], []
        # Each product is large already, so stacking the cells gains nothing.
        for cell, (first, last) in enumerate(
            zip(self.first.layers(), self.last.layers(), strict=True)
        ):
            x = tokens.pad(first.all_tokens(tokens, normed, self.token[cell], class_rows))
            token, others = x.split([1, x.shape[1] - 1], 1)
            if slides is batch:
                others = self._convolve(cell, others)
            else:
                apart = slides.pad(batch.unpad(others))
                others = batch.pad(slides.unpad(self._convolve(cell, apart)))
            summary, attention = last.first_token(token[:, 0], others, batch.mask)
            logits.append(summary @ self.classifier.weight[cell, 0] + self.classifier.bias[cell])
            scores.append(batch.unpad(attention))
        return Output(torch.stack(logits, 1), torch.stack(scores, 1))
