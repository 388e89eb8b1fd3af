"""The slide models against independent answers."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.distributions import Normal, SigmoidTransform, TransformedDistribution, kl_divergence

from bagbench.bags.batch import Batch, LoadedBags
from bagbench.models.bayes_mil import gaussian_kl, uncertainties
from bagbench.models.build import build
from bagbench.models.crf import smooth
from bagbench.models.posteriors import ConcreteLinear, Draws, EnsembleLinear, GaussianLinear
from bagbench.tasks import TWO_CLASSES
from tests.support.planted_lesions import SLIDE_MODELS, WIDTH, planted, small

BAYES = [name for name in SLIDE_MODELS if name.startswith("bayes")]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def bags(*sizes, labels=None):
    places = [torch.tensor([divmod(i, 3) for i in range(size)]) for size in sizes]
    labels = None if labels is None else torch.tensor(labels, dtype=torch.float32)
    return Batch(torch.randn(sum(sizes), WIDTH), torch.tensor(sizes), torch.cat(places), labels)


def objective(model, batch):
    output = model(batch)
    return F.binary_cross_entropy_with_logits(output.logits, batch.labels) + output.aux_loss


@given(*[st.floats(-6, 6)] * 4)
def test_attention_kl_equals_torch_distributions(mean, log_variance, prior_mean, prior_variance):
    values = torch.tensor([mean, log_variance, prior_mean, prior_variance], dtype=torch.float64)
    q, p = Normal(values[0], (values[1] / 2).exp()), Normal(values[2], (values[3] / 2).exp())
    torch.testing.assert_close(gaussian_kl(*values), kl_divergence(q, p))


def test_attention_kl_is_that_of_the_logit_normals():
    values = torch.tensor([-3.0, 0.5, -5.0, -1.0], dtype=torch.float64)
    q, p = (
        TransformedDistribution(Normal(mean, (log_variance / 2).exp()), SigmoidTransform())
        for mean, log_variance in values.view(2, 2)
    )
    draws = q.sample((400_000,))
    sampled = (q.log_prob(draws) - p.log_prob(draws)).mean()
    assert gaussian_kl(*values) == pytest.approx(sampled.item(), rel=0.01)


@pytest.mark.parametrize("log_alpha", [-6.0, -4.0, -1.0, 0.0, 2.0, 6.0])
def test_weight_kl_equals_sampling(log_alpha):
    """Against a log-uniform prior, KL = E log|ε| − ½ log α + C, and it vanishes as α grows."""
    noise = torch.randn(400_000, dtype=torch.float64)
    spread = (1 + math.exp(log_alpha / 2) * noise).abs().log().mean()
    sampled = spread.item() - log_alpha / 2 + (np.euler_gamma + math.log(2)) / 2
    assert GaussianLinear(3, 2, log_alpha).kl().item() / 6 == pytest.approx(sampled, abs=0.015)


def test_concrete_kl_is_the_size_of_the_weights_less_the_entropy_of_the_masks():
    layer = ConcreteLinear(5, 2, rate=0.3)
    masks = torch.distributions.Bernoulli(torch.full((5,), 0.3))
    expected = layer.linear.weight.square().sum() / (2 * 0.7) - masks.entropy().sum()
    torch.testing.assert_close(layer.kl(), expected)


@torch.no_grad()
def test_noise_on_the_activations_equals_noise_on_the_weights():
    layer, x = GaussianLinear(4, 3, -1.0), torch.randn(2, 1, 4)
    weights = layer.linear.weight * (1 + math.exp(-0.5) * torch.randn(100_000, 3, 4))
    expected = torch.einsum("ti,soi->tso", x[:, 0], weights) + layer.linear.bias
    for ours, theirs in zip(
        torch.std_mean(layer(x, Draws(100_000)), dim=1),
        torch.std_mean(expected, dim=1),
        strict=True,
    ):
        torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)


@torch.no_grad()
def test_concrete_dropout_drops_at_its_rate_and_keeps_the_mean():
    layer = ConcreteLinear(1, 1, rate=0.3)
    layer.linear.weight.fill_(1), layer.linear.bias.zero_()
    values = layer(torch.ones(1, 1, 1), Draws(100_000))
    assert (values < 0.5 / 0.7).float().mean() == pytest.approx(0.3, abs=0.01)
    assert values.mean() == pytest.approx(1, abs=0.01)


def test_an_ensemble_member_has_the_shared_weights_times_a_rank_one_matrix():
    layer, x = EnsembleLinear(4, 3), torch.randn(5, 1, 4)
    for member, ours in enumerate(layer(x, Draws(4)).unbind(1)):
        weight = layer.linear.weight * torch.outer(layer.after[member], layer.before[member])
        torch.testing.assert_close(ours, F.linear(x[:, 0], weight, layer.linear.bias))


def test_uncertainties_are_entropies():
    draws = torch.cat([torch.rand(20, 16), torch.tensor([[0.0, 1.0] * 8, [0.0] * 16])]).double()
    maps = uncertainties(draws)
    mean = draws.mean(dim=1)
    np.testing.assert_allclose(maps["total_uncertainty"], entropy([mean, 1 - mean]))
    np.testing.assert_allclose(maps["data_uncertainty"], entropy([draws, 1 - draws]).mean(axis=1))
    assert maps["model_uncertainty"][-2:].tolist() == pytest.approx([math.log(2), 0])


@pytest.mark.parametrize("posterior", ["gaussian", "concrete", "ensemble"])
@pytest.mark.parametrize("name", BAYES)
def test_total_uncertainty_is_data_plus_model(name, posterior):
    maps = build(small(name, posterior=posterior), WIDTH, task=TWO_CLASSES).eval()(bags(9, 4)).maps
    total, data, model = (maps[f"{kind}_uncertainty"] for kind in ("total", "data", "model"))
    torch.testing.assert_close(total, data + model)
    assert (model > 0).all()
    assert (data > 0).all()


@given(st.integers(1, 7), st.integers(1, 7), st.sampled_from([1.0, 0.6]), st.booleans())
def test_sparse_smoothing_equals_a_dense_convolution(rows, columns, filled, softmax):
    order = torch.randperm(rows * columns)[: math.ceil(filled * rows * columns)]
    y, x = order // columns, order % columns
    values = torch.randn(len(order))
    dense = torch.zeros(rows, columns)
    dense[y, x] = values.softmax(0) if softmax else values
    line = torch.exp(-torch.tensor([1.0, 0.0, 1.0]) / (2 * 0.5**2))
    kernel = torch.outer(line, line) / line.sum() ** 2
    expected = F.conv2d(dense[None], kernel[None, None], padding=1)[0, y, x]

    # A second bag on the same places must not leak in.
    both = torch.cat([values, 100 + values])
    batch = Batch(
        both[:, None], torch.tensor([len(order)] * 2), torch.stack([x, y], 1).repeat(2, 1)
    )
    torch.testing.assert_close(smooth(batch, both, 0.5, softmax)[: len(order)], expected)


def test_smoothing_costs_nothing_for_empty_area():
    places = torch.tensor([[0, 0], [1, 0], [10**8, 10**8]])
    smoothed = smooth(Batch(torch.ones(3, 1), torch.tensor([3]), places), torch.ones(3), 0.5)
    assert smoothed[0] == smoothed[1] > smoothed[2]


@pytest.mark.parametrize("name", ["bayes_mil_sdpr", "bayes_mil_apcrf", "bayes_mil_crf"])
def test_sdpr_sums_over_every_patch_against_its_own_slides_prior(name):
    batch = bags(5, 7, labels=[0, 1])
    losses = []
    for strength in (0.0, 0.5):
        torch.manual_seed(1)
        model = build(small(name, attention_kl=strength), WIDTH, task=TWO_CLASSES)
        heard = []
        model.attend.register_forward_hook(lambda *call, heard=heard: heard.append(call[2]))
        losses.append(objective(model, batch))
    mean, log_variance = heard[0][:, 0].T
    if name == "bayes_mil_apcrf":
        mean = smooth(batch, mean, 0.5)
    prior = Normal(
        torch.tensor([-5.0] * 5 + [0.0] * 7), torch.tensor([-1.0] * 5 + [3.0] * 7).exp().sqrt()
    )
    expected = kl_divergence(Normal(mean, log_variance.exp().sqrt()), prior).sum() / 2
    torch.testing.assert_close(losses[1] - losses[0], 0.5 * expected)


def test_the_weight_kl_of_all_three_layers_enters_the_loss():
    model = build(small("bayes_mil_vis", weight_kl=0.1), WIDTH, task=TWO_CLASSES)
    expected = 0.1 * (model.branches.kl() + model.attend.kl() + model.classifier.kl())
    torch.testing.assert_close(model(bags(4, labels=[1])).aux_loss, expected)


def test_without_noise_bayes_mil_is_eq_3():
    model, batch = (
        build(small("bayes_mil_vis", log_alpha=-60.0), WIDTH, task=TWO_CLASSES).eval(),
        bags(6),
    )
    with torch.no_grad():
        model.classifier.log_alpha.fill_(-60)
        model.attend.linear.bias[1] = -60
    h = model.trunk(batch.features)
    first, second = model.branches.linear(h).chunk(2, dim=1)
    a = model.attend.linear(first.tanh() * second.sigmoid())[:, 0].sigmoid()
    output = model(batch)
    torch.testing.assert_close(output.scores, a)
    torch.testing.assert_close(output.logits, model.classifier.linear(a @ h / a.sum()))


@pytest.mark.parametrize("name", SLIDE_MODELS)
def test_a_bags_answer_is_reproducible_and_independent_of_its_batch(name):
    model, batch = build(small(name), WIDTH, task=TWO_CLASSES).eval(), bags(1, 7, 2, 30)
    if name == "logistic":
        model.weight.normal_()
    together, state = model(batch), torch.get_rng_state()
    assert torch.equal(model(batch).logits, together.logits)
    assert torch.equal(torch.get_rng_state(), state)
    parts = zip(batch.split(batch.features), batch.split(batch.positions), strict=True)
    alone = [model(Batch(x, torch.tensor([len(x)]), places)) for x, places in parts]
    torch.testing.assert_close(torch.cat([output.logits for output in alone]), together.logits)
    torch.testing.assert_close(torch.cat([output.scores for output in alone]), together.scores)


@pytest.mark.parametrize(("size", "k"), [(1, 0), (2, 1), (7, 3), (40, 8)])
@pytest.mark.parametrize("label", [0, 1])
def test_clams_loss(size, k, label):
    model, batch = (
        build(small("clam", dropout=0), WIDTH, task=TWO_CLASSES),
        bags(size, labels=[label]),
    )
    output = model(replace(batch, labels=None))
    ranked = sorted(range(size), key=lambda patch: output.scores[patch].item())
    evidence = model.instance_heads[label](model.trunk(batch.features)).log_softmax(1)
    terms = [-evidence[ranked[i], 0] - evidence[ranked[-1 - i], 1] for i in range(k)]
    bag = F.binary_cross_entropy_with_logits(output.logits, batch.labels)
    expected = 0.7 * bag + 0.3 * sum(terms) / max(1, 2 * k)
    torch.testing.assert_close(objective(model, batch), expected)


def test_clams_temperature_travels_with_its_weights():
    hot, plain = (
        build(small("clam_t", temperature=5), WIDTH, task=TWO_CLASSES),
        build(small("clam_t"), WIDTH, task=TWO_CLASSES),
    )
    plain.load_state_dict(hot.state_dict())
    batch = bags(9)
    cooled = plain.eval()(batch).scores
    plain.temperature.fill_(1)
    torch.testing.assert_close(cooled, (plain(batch).scores.log() / 5).softmax(0))


def test_dsmil_equals_a_loop_over_bags():
    model, batch = build(small("dsmil"), WIDTH, task=TWO_CLASSES), bags(3, 8, labels=[1, 0])
    losses = []
    for x, label in zip(batch.split(batch.features), batch.labels, strict=True):
        patches, queries = model.patch_classifier(x)[:, 0], model.query(x)
        attention = (queries @ queries[patches.argmax()] / math.sqrt(128)).softmax(0)
        for logit in (model.bag_classifier(attention @ x)[0], patches.max()):
            losses.append(F.binary_cross_entropy_with_logits(logit, label))
    torch.testing.assert_close(objective(model, batch), torch.stack(losses).mean())
    torch.testing.assert_close(model(batch).scores[3:], attention)


def test_the_logistic_floor_equals_a_scikit_learn_pipeline():
    data = planted([9] * 30)
    source, model = LoadedBags.of(data), build(small("logistic", c=1), WIDTH, task=TWO_CLASSES)
    model.fit(source, source)
    means = data.features.reshape(30, 9, WIDTH).mean(axis=1)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(means, data.labels)
    logits = model(source.batch(np.arange(30))).logits
    np.testing.assert_allclose(logits, pipeline.decision_function(means), atol=1e-3)
