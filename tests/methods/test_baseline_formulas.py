"""NGMv2, LightGlue, COMMON+, RRWM and ASAR's attack, against other libraries and against naive loops."""

import importlib
import math
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from suite import ROOT
from torch.nn import functional
from torch_geometric.nn import TransformerConv

from otgm.api import FeatureMaps, PairBatch, Targets
from otgm.config.names import METHOD_SOURCES
from otgm.errors import OtgmError
from otgm.methods.plugin import build_matcher
from otgm.methods.rejection import gives_scores
from otgm.nn.encoder import Encoder
from otgm.nn.graphs import build_graphs
from otgm.transport import hungarian

sys.path.append(str(ROOT / "baselines"))
asar, common_plus, lightglue, rrwm = map(
    importlib.import_module, ["asar", "common_plus", "lightglue", "rrwm"]
)

# For graphs of 5 and 4 source nodes, and of 4 and 6 target nodes.
PARTIAL = Targets(torch.tensor([2, -1, 0, -1, 3, 9, 4, -1, 6]), torch.arange(9), torch.arange(10), 1.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_batch(source_sizes=(5, 4), target_sizes=(4, 6)):
    def graphs(sizes):
        level = functional.normalize(torch.randn(len(sizes), 16, 16, 6), dim=3)
        maps = FeatureMaps((level,), torch.randn(len(sizes), 6), torch.arange(len(sizes)))
        return build_graphs([256 * torch.rand(n, 2).numpy() for n in sizes], maps)

    return PairBatch(graphs(source_sizes), graphs(target_sizes))


def built(name, dropout=0.0, **options):
    return build_matcher(ROOT / "baselines" / f"{name}.py", options, Encoder(6, 6, 8, dropout))


def sizes_of(batch):
    return list(enumerate(zip(batch.source.sizes.tolist(), batch.target.sizes.tolist(), strict=True)))


def edges_of(graphs, pair):
    return graphs.edge_lists[pair][graphs.edge_mask[pair]].tolist()


def affinity_matrix(batch, pair, nodes, edge_affinity):
    """K, with match (i, k) in row i·m + k."""
    matrix, m = torch.diag(nodes.flatten()), nodes.shape[1]
    both = (enumerate(edges_of(graphs, pair)) for graphs in (batch.source, batch.target))
    for (e, (i, j)), (f, (k, end)) in product(*both):
        matrix[i * m + k, j * m + end] = edge_affinity(e, f)
    return matrix


def test_every_baseline_can_reject_and_those_trained_on_whole_graphs_say_so():
    names = [path.stem for path in METHOD_SOURCES.values() if path.parent.name == "baselines"]
    matchers = {name: built(name) for name in names if name != "url"}
    assert all(map(gives_scores, matchers.values()))
    whole = {name for name, matcher in matchers.items() if matcher.learns and matcher.trains_on_unmatched}
    assert whole == {"asar", "bbgm", "common", "common_plus", "infonce", "lightglue", "ngmv2"}


@pytest.mark.parametrize("name", ["asar", "bbgm", "common_plus", "lightglue", "ngmv2"])
def test_a_batch_without_any_match_still_trains(name):
    matcher = built(name).train()
    matcher.loss(random_batch(), replace(PARTIAL, partner=torch.full((9,), -1))).backward()
    gradients = [parameter.grad for parameter in matcher.parameters() if parameter.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("ngmv2", {"temperature": 0}, "temperature"),
        ("lightglue", {"layers": 0}, "layers"),
        ("lightglue", {"heads": 3}, "divisible by twice its 3 heads"),
        ("common_plus", {"warmup": 0}, "warmup"),
        ("rrwm", {"jump": 2}, "jump"),
    ],
)
def test_bad_options_are_named(name, options, complaint):
    with pytest.raises(OtgmError, match=complaint):
        built(name, **options)


def test_ngmv2_is_asar_without_attack_or_regulariser():
    plain, robust, batch = (
        built("ngmv2"),
        built("asar", point_bound=0, regulariser=0),
        random_batch((5, 5), (5, 5)),
    )
    robust.load_state_dict(plain.state_dict())
    targets = replace(PARTIAL, partner=torch.tensor([2, 0, 1, 4, 3, 9, 8, 7, 6, 5]))
    torch.testing.assert_close(plain.loss(batch, targets), robust.loss(batch, targets))


def test_ngmv2s_loss_is_cross_entropy_for_each_source_node():
    matcher, batch = built("ngmv2"), random_batch()
    soft, truth = matcher.scores(batch), PARTIAL.matrix(batch)
    chances = [torch.where(truth > 0, soft, 1 - soft)[p, :n, :m] for p, (n, m) in sizes_of(batch)]
    torch.testing.assert_close(matcher.loss(batch, PARTIAL), -sum(part.log().sum() for part in chances) / 9)


@pytest.mark.parametrize("seed", range(4))
def test_asars_regulariser_counts_only_rows_that_have_a_partner(seed):
    torch.manual_seed(seed)
    matcher, batch = built("asar"), random_batch()
    soft, truth = matcher.scores(batch), PARTIAL.matrix(batch)
    entropy = gaps = 0
    for p, (n, m) in sizes_of(batch):
        entropy -= torch.where(truth > 0, soft, 1 - soft)[p, :n, :m].log().sum()
        predicted = dict(zip(*linear_sum_assignment(soft[p, :n, :m].detach(), maximize=True), strict=True))
        for row, partner in truth[p].nonzero().tolist():
            gaps += soft[p, row, partner] - (soft[p, row, predicted[row]] if row in predicted else 0)
    torch.testing.assert_close(matcher.objective(batch, truth), (entropy - 1.5 * gaps) / 6)


def test_the_authors_attack_follows_the_plain_loss_without_dropout():
    robust, plain = built("asar", 0.5).train(), built("ngmv2")
    plain.load_state_dict(robust.state_dict())
    batch = random_batch((5, 5), (5, 5))
    targets = replace(PARTIAL, partner=torch.tensor([2, 0, 1, 4, 3, 9, 8, 7, 6, 5]))
    torch.testing.assert_close(
        robust.attack_objective(batch, targets.matrix(batch)), plain.loss(batch, targets)
    )
    assert all(module.training for module in robust.modules())


def naive_attention(block, nodes, others, turns=None):
    """One block for (n, d) nodes. Channel pairs are complex numbers, which `turns` multiplies."""
    parts, heads, _ = block.shape
    own, other = (block.project(side).view(len(side), parts, heads, -1) for side in (nodes, others))
    queries, keys = own[:, 0], other[:, parts - 2]
    if turns is not None:
        queries, keys = (
            torch.view_as_real(torch.complex(side[..., ::2], side[..., 1::2]) * turns[:, None]).flatten(2)
            for side in (queries, keys)
        )
    shares = (torch.einsum("ihc,jhc->hij", queries, keys) / math.sqrt(keys.shape[2])).softmax(2)
    message = torch.einsum("hij,jhc->ihc", shares, other[:, -1]).flatten(1)
    return nodes + block.mlp(torch.cat([nodes, block.merge(message)], 1))


def test_lightglue_agrees_with_its_formulas_on_each_pair_alone():
    matcher, batch = built("lightglue", heads=2, layers=2), random_batch()
    encoding, scores, truth = matcher.encoder(batch), matcher.scores(batch), PARTIAL.matrix(batch).bool()
    graphs, matched, single = (batch.source, batch.target), [], []
    for p, (n, m) in sizes_of(batch):
        a, b = (
            nodes[side.owner == p]
            for nodes, side in zip((encoding.source, encoding.target), graphs, strict=True)
        )
        turns = [(1j * matcher.frequencies(side.points[side.owner == p] / 128 - 1)).exp() for side in graphs]
        for layer, head in zip(matcher.layers, matcher.assignments, strict=True):
            a, b = (
                naive_attention(layer.within, a, a, turns[0]),
                naive_attention(layer.within, b, b, turns[1]),
            )
            a, b = naive_attention(layer.across, a, b), naive_attention(layer.across, b, a)
            similarity = head.project(a) @ head.project(b).T / math.sqrt(8)
            rows, columns = head.matchability(a).sigmoid(), head.matchability(b).sigmoid()
            chances, true = rows * columns.T * similarity.softmax(0) * similarity.softmax(1), truth[p, :n, :m]
            matched.append(chances[true])
            single += [1 - rows[~true.any(1)], 1 - columns[~true.any(0)]]
        torch.testing.assert_close(scores[p, :n, :m], chances)
    expected = -(torch.cat(matched).log().mean() + torch.cat(single).log().mean()) / 2
    torch.testing.assert_close(matcher.loss(batch, PARTIAL), expected)


def test_match_attention_is_pygs_transformer_layer():
    batch, ours = random_batch(), common_plus.MatchAttention()
    theirs = TransformerConv(1, 16, heads=2, concat=False, edge_dim=1, bias=False)
    theirs.lin_query, theirs.lin_key, theirs.lin_value = ours.query, ours.key, ours.value
    theirs.lin_edge, theirs.lin_skip = ours.edge, ours.skip
    nodes = torch.randn(2, 5, 6).relu() * (batch.source.mask[:, :, None] & batch.target.mask[:, None])
    present = batch.source.edge_mask[:, :, None] & batch.target.edge_mask[:, None]
    edges = ((torch.randn(present.shape) - 0.7).relu() * present).requires_grad_()
    found, totals = ours(batch, nodes, edges), torch.zeros(2)
    for p, (n, m) in sizes_of(batch):
        matrix = affinity_matrix(batch, p, nodes[p, :n, :m], lambda e, f, p=p: edges[p, e, f])
        links = matrix.nonzero().T
        heard = theirs(nodes[p, :n, :m].reshape(-1, 1), links.flip(0), matrix[*links][:, None])
        expected = ours.readout(heard).view(n, m)
        torch.testing.assert_close(found[p, :n, :m], expected)
        totals = totals + torch.stack([found[p, :n, :m].square().sum(), expected.square().sum()])
    leaves = [edges, *ours.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(total, leaves, retain_graph=True) for total in totals))


@pytest.mark.parametrize(
    ("label", "chosen", "target"),
    [
        (1, (True, True), 1),
        (1, (True, False), 0.6 + 0.4 * 0.9),
        (1, (False, True), 0.6 + 0.4 * 0.5),
        (1, (False, False), 0.7),
        (0, (True, True), 0.7),
        (0, (True, False), 0),
        (0, (False, False), 0),
    ],
)
def test_two_experts_mend_a_label(label, chosen, target):
    mended = common_plus.mended_labels(
        torch.tensor(float(label)), torch.tensor([0.9, 0.5]), torch.tensor(chosen), 0.4
    )
    assert mended.item() == pytest.approx(target)


def test_common_plus_loss_and_price_before_labels_are_mended():
    matcher, batch = built("common_plus", momentum=0.9).train(), random_batch()
    targets = replace(PARTIAL, progress=0.15)  # half the warm-up, so the teacher's share is 0.2
    encoding = matcher.experts.projected(matcher.encoder(batch))
    source, target = matcher.experts.embed(encoding)  # the teacher starts as a copy
    p, r = source[[0, 2, 4, 5, 6, 8]], target[[2, 0, 3, 9, 4, 6]]
    singles = torch.cat([source[[1, 3, 7]], target[[1, 5, 7, 8]]])
    expected = common_plus.consistency_loss(p, r, p @ r.T)
    for own, other in ((p, r), (r, p)):
        chances = (own @ torch.cat([other, singles]).T / 0.07).softmax(1)
        expected = expected - ((0.8 * torch.eye(6, 13) + 0.2 * chances) * chances.log()).sum() / 12
    plan = matcher.experts.plan(batch, encoding, batch.source.padded(source) @ batch.target.padded(target).mT)
    for pair, (n, m) in sizes_of(batch):
        truth = targets.matrix(batch)[pair, :n, :m]
        parts = [
            (plan[pair, :n, :m], truth > 0),
            (plan[pair, :n, -1], truth.sum(1) == 0),
            (plan[pair, -1, :m], truth.sum(0) == 0),
        ]
        expected = (
            expected - 0.1 * sum(torch.where(true, part, 1 - part).log().sum() for part, true in parts) / 9
        )
    torch.testing.assert_close(matcher.loss(batch, targets), expected)
    torch.testing.assert_close(matcher.price, 0.9 * 0.2 + 0.1 * (torch.cat([p, r]) @ singles.T).mean())


def rrwm_matrix(matcher, batch, pair):
    options, sides = matcher.options, (batch.source, batch.target)
    source, target = (
        nodes[side.owner == pair] for nodes, side in zip(matcher.embed(batch), sides, strict=True)
    )
    offsets = [
        [side.points[side.owner == pair][[i, j]].diff(dim=0)[0] for i, j in edges_of(side, pair)]
        for side in sides
    ]

    def edge_affinity(e, f):
        return options.edge_weight * math.exp(
            -((math.dist(offsets[0][e], offsets[1][f]) / options.edge_scale) ** 2)
        )

    return affinity_matrix(batch, pair, ((source @ target.T - 1) / options.node_scale).exp(), edge_affinity)


@pytest.mark.parametrize("iterations", [1, 3, 50])
def test_rrwm_walks_as_pygmtools_does(iterations):
    """On graphs of equal size, where both libraries' Sinkhorn iterations are the same."""
    pygmtools = pytest.importorskip("pygmtools")
    matcher, batch = built("rrwm", iterations=iterations, edge_weight=0.2), random_batch((5, 7, 4), (5, 7, 4))
    walk = rrwm.reweighted_walk(matcher.affinity(batch), batch, matcher.options)
    for p, (n, m) in sizes_of(batch):
        # pygmtools numbers matches by column, and counts each half of a Sinkhorn iteration.
        matrix = rrwm_matrix(matcher, batch, p).view(n, m, n, m).permute(1, 0, 3, 2).reshape(n * m, n * m)
        halves = 2 * matcher.options.sinkhorn_iterations + 1
        expected = pygmtools.rrwm(matrix.double().numpy(), n, m, max_iter=iterations, sk_iter=halves)
        np.testing.assert_allclose(walk[p, :n, :m], expected, atol=1e-4)
        assert matcher.predict(batch)[p, :n].tolist() == hungarian(torch.tensor(expected)[None])[0].tolist()


def test_rrwms_scores_add_up_to_the_objective_of_its_matching():
    matcher, batch = built("rrwm", edge_weight=0.2), random_batch()
    scores, partner = matcher.scores(batch), matcher.predict(batch)
    for p, (n, m) in sizes_of(batch):
        chosen = partner[p, :n, None] == torch.arange(m)
        assert torch.equal(scores[p, :n, :m].isfinite(), chosen)
        x = chosen.flatten().float()
        torch.testing.assert_close(scores[p, :n, :m][chosen].sum(), x @ rrwm_matrix(matcher, batch, p) @ x)
