"""TransMIL as Harvey et al. use it: exact attention (eq. 4) at the width of the features."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.errors import InputError
from bagbench.models.interface import Output, Stack
from bagbench.models.layers import Affine, Linear, per_cell

KERNELS = (3, 5, 7)


class SelfAttention(nn.Module):
    """A pre-norm residual layer. Its methods apply one cell's weights."""

    def __init__(self, width: int, cells: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        template = nn.MultiheadAttention(width, heads)
        self.norm = Affine(nn.LayerNorm(width), cells)
        self.qkv_weight = per_cell(template.in_proj_weight, cells)  # (C, 3M, M)
        self.qkv_bias = per_cell(template.in_proj_bias, cells)
        self.out = Affine(template.out_proj, cells)

    def _normed(self, cell: int, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.norm.weight[cell], self.norm.bias[cell])

    def all_tokens(self, cell: int, tokens: Batch) -> Tensor:
        """(T, M) every token's output. Only the attention itself sees padding."""
        x = tokens.features
        qkv = F.linear(self._normed(cell, x), self.qkv_weight[cell], self.qkv_bias[cell])
        q, k, v = tokens.pad(qkv).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mask = tokens.mask[:, None, None] if len(tokens) > 1 else None
        mixed = F.scaled_dot_product_attention(q, k, v, mask)  # (B, H, L, d)
        mixed = tokens.unpad(mixed.transpose(1, 2).flatten(2))
        return x + F.linear(mixed, self.out.weight[cell], self.out.bias[cell])

    def first_token(self, cell: int, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """For x of (B, L, M): the first token's output (B, M), and its attention (B, L).

        With one query, the key and value matrices are cheaper to apply to the query and to the
        average than to every token. The key bias cancels in the softmax.
        """
        normed = self._normed(cell, x)
        w_q, w_k, w_v = self.qkv_weight[cell].unflatten(0, (3, self.heads, -1))  # (H, d, M)
        b_q, _, b_v = self.qkv_bias[cell].unflatten(0, (3, self.heads, -1))  # (H, d)
        query = (torch.einsum("bm,hdm->bhd", normed[:, 0], w_q) + b_q) / b_q.shape[1] ** 0.5
        scores = torch.einsum("bhd,hdm->bhm", query, w_k) @ normed.mT  # (B, H, L)
        weights = scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)
        mixed = torch.einsum("bhm,hdm->bhd", weights @ normed, w_v) + b_v
        output = F.linear(mixed.flatten(1), self.out.weight[cell], self.out.bias[cell])
        return x[:, 0] + output, weights.mean(1)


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
        logits, scores = [], []
        for cell in range(self.cells):  # each product is large already: stacking gains nothing
            x = self.token[cell].repeat(int(sizes.sum()), 1).index_copy_(0, rows, placed)
            tokens = Batch(x, sizes)
            x = tokens.pad(self.first.all_tokens(cell, tokens))  # (B, 1 + L, M)
            x = torch.cat([x[:, :1], self._convolve(cell, x[:, 1:])], 1)
            summary, attention = self.last.first_token(cell, x, tokens.mask)
            logits.append(summary @ self.classifier.weight[cell, 0] + self.classifier.bias[cell])
            scores.append(batch.unpad(attention[:, 1:]))
        return Output(torch.stack(logits, 1), torch.stack(scores, 1))
