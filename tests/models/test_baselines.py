"""With the same weights, each baseline answers as an independent implementation does."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from bagbench.bags.batch import Batch
from bagbench.config.registry import ModelSpec
from bagbench.models.build import build
from bagbench.models.nystrom import NystromAttention
from bagbench.tasks import TWO_CLASSES

torchmil = pytest.importorskip("torchmil.models")
nystrom = pytest.importorskip("nystrom_attention")

SIZES, WIDTHS = st.integers(1, 70), st.integers(1, 12)
ATTENTION = st.fixed_dictionaries(
    {
        "heads": st.integers(1, 4),
        "landmarks": st.integers(1, 20),
        "iterations": st.integers(1, 6),
        "value_kernel": st.sampled_from([0, 1, 5, 33]),
    }
)


def built(name, width, **options):
    torch.manual_seed(0)
    return build(ModelSpec(name, options), width, task=TWO_CLASSES).double().eval()


def bag(size, width):
    return Batch(torch.randn(size, width, dtype=torch.float64), torch.tensor([size]))


def peer_of(ours, heads, landmarks, iterations, value_kernel):
    width = ours.out.in_features
    theirs = nystrom.NystromAttention(
        width, width // heads, heads, landmarks, iterations, bool(value_kernel), value_kernel
    )
    theirs.to_qkv, theirs.to_out, theirs.res_conv = ours.qkv, ours.out, None
    if value_kernel:
        shape, padding = (value_kernel, 1), (value_kernel // 2, 0)
        theirs.res_conv = nn.Conv2d(heads, heads, shape, padding=padding, groups=heads, bias=False)
        theirs.res_conv.weight = ours.convolution.weight
    return theirs


@given(SIZES, ATTENTION)
def test_nystrom_attention_and_its_diagonal(size, options):
    torch.manual_seed(0)
    ours = NystromAttention(12, **options).double()
    tokens = bag(size, 12).features
    expected, attention = peer_of(ours, **options)(tokens[None], return_attn=True)
    output, diagonal = ours(tokens, diagonal=True)
    torch.testing.assert_close(output, expected[0])
    torch.testing.assert_close(diagonal, attention[0].mean(0).diagonal()[-size:])


class Layer(nn.Module):
    def __init__(self, norm, attention):
        super().__init__()
        self.norm, self.attention = norm, attention

    def forward(self, tokens):
        return tokens + self.attention(self.norm(tokens))


@given(SIZES, WIDTHS, ATTENTION)
def test_transmil_is_torchmils_frame_around_nystrom_attention(size, width, options):
    ours, batch = built("transmil_nystrom", width, embedding=12, **options), bag(size, width)
    theirs = torchmil.TransMIL((1, 12), att_dim=12, n_layers=2, n_heads=options["heads"])
    theirs.feat_ext, theirs.fc1 = ours.embed, nn.Identity()
    theirs.cls_token = nn.Parameter(ours.class_token[None])
    theirs.layers = nn.ModuleList(
        Layer(norm, peer_of(layer, **options))
        for norm, layer in zip(ours.norms, (ours.first, ours.second), strict=False)
    )
    square = theirs.pos_layer
    square.proj, square.proj1, square.proj2 = ours.position.convolutions
    theirs.norm, theirs.classifier = ours.norms[2], ours.classifier
    torch.testing.assert_close(ours(batch).logits, theirs(batch.features[None]))


@given(SIZES, WIDTHS, st.integers(1, 20), st.sampled_from([1, 2]))
def test_dsmil(size, width, query, layers):
    options = {"query": query, "query_layers": layers}
    ours, batch = built("dsmil", width, **options), bag(size, width)
    theirs = torchmil.DSMIL((1, width), att_dim=query, nonlinear_q=layers == 2).double()
    theirs.q_nn.load_state_dict(ours.query.state_dict())
    theirs.inst_classifier, theirs.bag_classifier = ours.patch_classifier, ours.bag_classifier
    bag_logit, attention = theirs(batch.features[None], return_att=True)
    torch.testing.assert_close(
        ours(batch).logits, theirs.predict(batch.features[None], None, False)
    )
    torch.testing.assert_close(ours(batch).scores, attention.flatten())
    alone = built("dsmil", width, predict="bag", **options)
    torch.testing.assert_close(alone(batch).logits, bag_logit)


@given(SIZES, WIDTHS, st.integers(1, 20), st.integers(1, 20))
def test_clam(size, width, embedding, hidden):
    ours, batch = built("clam", width, embedding=embedding, hidden=hidden), bag(size, width)
    theirs = torchmil.CLAM_SB((1, embedding), att_dim=hidden, gated=True).double().eval()
    theirs.feat_ext, theirs.classifier, theirs.pool.fc2 = ours.trunk, ours.classifier, ours.attend
    halves = zip(ours.branches.weight.chunk(2), ours.branches.bias.chunk(2), strict=True)
    for layer, (weight, bias) in zip((theirs.pool.fc1, theirs.pool.fc_gated), halves, strict=True):
        layer.module.load_state_dict({"weight": weight, "bias": bias})
    logits, relevance = theirs(batch.features[None], return_att=True)
    torch.testing.assert_close(ours(batch).logits, logits)
    torch.testing.assert_close(ours(batch).scores, relevance[0].softmax(0))


def test_clam_drops_from_both_branches_of_its_attention_while_it_trains():
    model, seen = built("clam", 4, dropout=0.25), []
    model.attend.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(bag(200, 4))
    model.train()(bag(200, 4))
    kept = [(gated != 0).double().mean().item() for gated in seen]
    assert kept == pytest.approx([1, 0.75**2], abs=0.01)
