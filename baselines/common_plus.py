"""COMMON+ (Lin et al., TPAMI 2026): COMMON with a second expert, rejection, and mended labels."""

from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import Matcher, PairBatch, Targets
from otgm.nn.affinity import matching_matrix
from otgm.nn.association import association_edges
from otgm.nn.association_cpu import CHANNELS
from otgm.nn.contrastive import EMBEDDING_WIDTH, consistency_loss, follow, similarities
from otgm.nn.encoder import Encoder, Encoding
from otgm.transport import hungarian, sinkhorn_with_bin

HEADS, PLAN_TEMPERATURE, PLAN_ITERATIONS = 2, 0.1, 50


@dataclass(frozen=True)
class Options:
    alpha: float = 0.4  # the teacher's share of a target
    warmup: float = 0.3  # the share of the steps over which it rises from 0, and before labels are mended
    momentum: float = 0.995
    temperature: float = 0.07
    plan_weight: float = 0.1  # of the second expert's loss

    def __post_init__(self) -> None:
        if not (0 <= self.alpha <= 1 and 0 <= self.momentum <= 1):
            raise ValueError("alpha and momentum must lie between 0 and 1")
        if self.warmup <= 0 or self.temperature <= 0:
            raise ValueError("warmup and temperature must be positive")


class MatchAttention(nn.Module):
    """One graph transformer layer on the association graph, and a linear read-out.

    Candidate a holds its node affinity x_a, and attends to each b, itself included, whose affinity e_ab > 0:
    out_a = skip(x_a) + mean over heads of Σ_b softmax_b(q(x_a)·(k x_b + w e_ab)/√c)·(v(x_b) + w e_ab).
    """

    def __init__(self) -> None:
        super().__init__()
        self.query, self.value = nn.Linear(1, HEADS * CHANNELS), nn.Linear(1, HEADS * CHANNELS)
        self.key, self.edge = (nn.Linear(1, HEADS * CHANNELS, bias=False) for _ in range(2))
        self.skip, self.readout = nn.Linear(1, CHANNELS, bias=False), nn.Linear(CHANNELS, 1)

    def forward(self, batch: PairBatch, nodes: Tensor, edges: Tensor) -> Tensor:
        """(B, n, m) scores from (B, n, m) node and (B, e, f) edge affinities, which are 0 in the padding."""
        # Inputs are scalars, so two numbers a head stand for a link's channels.
        x = nodes.flatten(1)
        loops = torch.arange(x.shape[1], device=x.device).expand_as(x)
        start, end = (torch.cat([ends, loops], 1) for ends in association_edges(batch))
        start = start.expand(HEADS, -1, -1)
        neighbour, link = x.gather(1, end), torch.cat([edges.flatten(1), x], 1)
        query = self.query(x[..., None]).unflatten(2, (HEADS, CHANNELS)) / CHANNELS**0.5
        on_neighbour, on_link = (
            torch.einsum("bahc,hc->hba", query, layer.weight.view(HEADS, CHANNELS)).gather(2, start)
            for layer in (self.key, self.edge)
        )
        logits = (on_neighbour * neighbour + on_link * link).masked_fill(link <= 0, -1e30)
        empty = x.new_zeros(HEADS, *x.shape)
        peak = empty.scatter_reduce(2, start, logits.detach(), "amax", include_self=False)
        shares = (logits - peak.gather(2, start)).clamp(min=-60).exp() * (link > 0)
        parts = shares, shares * neighbour, shares * link
        sums = torch.stack([empty.scatter_add(2, start, part) for part in parts])
        values = torch.stack([self.value.bias, self.value.weight[:, 0], self.edge.weight[:, 0]])
        heard = torch.einsum("phba,phc->bac", sums / sums[0].clamp(min=1), values.view(3, HEADS, CHANNELS))
        return self.readout(self.skip(x[..., None]) + heard / HEADS).view_as(nodes)


class Experts(nn.Module):
    """The first compares embeddings. The second weighs the cosines of nodes and of edges by attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, EMBEDDING_WIDTH, bias=False)
        self.node_norm, self.edge_norm = nn.BatchNorm1d(EMBEDDING_WIDTH), nn.BatchNorm1d(EMBEDDING_WIDTH)
        self.attention = MatchAttention()
        self.bin_score = nn.Parameter(torch.tensor(0.2))

    def projected(self, encoding: Encoding) -> Encoding:
        """What both experts start from."""
        return replace(encoding, source=self.project(encoding.source), target=self.project(encoding.target))

    def embed(self, projected: Encoding) -> tuple[Tensor, Tensor]:
        return _unit(self.node_norm, projected.source, projected.target)

    def plan(self, batch: PairBatch, projected: Encoding, cosines: Tensor) -> Tensor:
        """(B, n + 1, m + 1): the second expert's soft matching, with the bins last."""
        differences = [
            nodes.index_select(0, graphs.edges[0]) - nodes.index_select(0, graphs.edges[1])
            for graphs, nodes in ((batch.source, projected.source), (batch.target, projected.target))
        ]
        source, target = _unit(self.edge_norm, *differences)
        edges = batch.source.padded_edges(source) @ batch.target.padded_edges(target).mT / 2
        logits = self.attention(batch, cosines, edges) / PLAN_TEMPERATURE
        masks = batch.source.mask, batch.target.mask
        return sinkhorn_with_bin(logits, self.bin_score / PLAN_TEMPERATURE, *masks, PLAN_ITERATIONS).exp()


def _unit(norm: nn.Module, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    both = functional.normalize(norm(torch.cat([source, target])).relu())
    return both[: len(source)], both[len(source) :]


def _peak(scores: Tensor) -> Tensor:
    """(B, 1, 1): each pair's largest score. Padding holds 0, and no score is negative."""
    return scores.amax((1, 2), keepdim=True).clamp(min=1e-12)


def _by_role(nodes: tuple[Tensor, Tensor], batch: PairBatch, targets: Targets) -> tuple[Tensor, ...]:
    """The matched source nodes, their partners, and the single nodes of both sides."""
    source, target, *singles = (
        side.index_select(0, rows)
        for side, rows in zip(2 * nodes, (*targets.matches(), *targets.singles(batch)), strict=True)
    )
    return source, target, torch.cat(singles)


def _cosines_to_candidates(source: Tensor, target: Tensor, singles: Tensor) -> Tensor:
    """(2, k, k + singles): each matched node against the other side's, its partner on the diagonal."""
    return torch.stack([source @ torch.cat([target, singles]).T, target @ torch.cat([source, singles]).T])


def _chosen(scores: Tensor, batch: PairBatch, price: Tensor | float) -> Tensor:
    """(B, n, m): whether a match is in the best matching, when each node gains `price` by staying single."""
    gains = (scores - 2 * price).clamp(min=0)
    partner = hungarian(gains, batch.source.mask, batch.target.mask)
    return matching_matrix(partner, batch) * gains > 0


def mended_labels(truth: Tensor, scores: Tensor, chosen: Tensor, alpha: float) -> Tensor:
    """(B, n, m) targets from the labels, and the two experts' (2, B, n, m) scores and choices.

    A label that both confirm stays. If one does, it moves by `alpha` toward that expert's score. If neither
    does, or both choose a match that has no label, the target is their mean score.
    """
    votes, labelled = chosen.sum(0), truth > 0
    targets = torch.where(labelled & (votes == 1), 1 - alpha + alpha * (scores * chosen).sum(0), truth)
    return torch.where(votes == torch.where(labelled, 0, 2), scores.mean(0), targets)


def plan_loss(batch: PairBatch, plan: Tensor, labels: Tensor) -> Tensor:
    """Σ BCE / Σ n, over the matches and the bins. A node's bin gets what its labels leave of 1."""
    rows, columns = batch.source.mask, batch.target.mask
    found = torch.cat([plan[:, :-1, :-1].flatten(1), plan[:, :-1, -1], plan[:, -1, :-1]], 1).clamp(0, 1)
    wanted = torch.cat([labels.flatten(1), 1 - labels.sum(2), 1 - labels.sum(1)], 1).clamp(0, 1)
    present = torch.cat([batch.mask.flatten(1), rows, columns], 1).to(found)
    return functional.binary_cross_entropy(found, wanted, present, reduction="sum") / rows.sum()


class CommonPlus(Matcher):
    encoder: Encoder
    options: Options
    price: Tensor  # b, which follows the mean cosine between matched and single nodes
    trains_on_unmatched = True

    def __init__(self, encoder: Encoder, options: Options) -> None:
        super().__init__(encoder, options)
        self.experts = Experts(encoder.width)
        self.teacher_encoder = deepcopy(encoder).requires_grad_(False)
        self.teacher_experts = deepcopy(self.experts).requires_grad_(False)
        self.register_buffer("price", torch.tensor(0.2))

    def embed(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        return self.experts.embed(self.experts.projected(self.encoder(batch)))

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        options, reading, labels = self.options, self.encoder.read(batch), targets.matrix(batch)
        with torch.no_grad():
            # A frozen backbone is the same for both networks.
            seen = reading if self.encoder.backbone is None else self.teacher_encoder.read(batch)
            encoding = self.teacher_experts.projected(self.teacher_encoder.refine(seen, clean=True))
            nodes = self.teacher_experts.embed(encoding)
            taught = _cosines_to_candidates(*_by_role(nodes, batch, targets))
            if targets.progress >= options.warmup:
                labels = self.mended(batch, labels, encoding, similarities(batch, *nodes))
        encoding = self.experts.projected(self.encoder.refine(reading))
        nodes = self.experts.embed(encoding)
        plan = self.experts.plan(batch, encoding, similarities(batch, *nodes))
        second_loss = options.plan_weight * plan_loss(batch, plan, labels)
        source, target, singles = _by_role(nodes, batch, targets)
        if not len(source):  # BBGM's protocol admits pairs that share no keypoint
            return second_loss
        cosines, matches = _cosines_to_candidates(source, target, singles), len(source)
        if len(singles):
            self.price.lerp_(cosines[:, :, matches:].detach().mean(), 1 - options.momentum)
        softness = options.alpha * min(1.0, targets.progress / options.warmup)
        annotated = torch.eye(*cosines.shape[1:], device=cosines.device)
        wanted = annotated.lerp((taught / options.temperature).softmax(2), softness)
        return (
            functional.cross_entropy(cosines.flatten(0, 1) / options.temperature, wanted.flatten(0, 1))
            + consistency_loss(source, target, taught[0, :, :matches])
            + second_loss
        )

    def mended(self, batch: PairBatch, truth: Tensor, encoding: Encoding, cosines: Tensor) -> Tensor:
        plan = self.teacher_experts.plan(batch, encoding, cosines)[:, :-1, :-1]
        scores = torch.stack([cosines / _peak(cosines), plan / _peak(plan)])
        has_singles = 2 * truth.sum() < len(batch.source.points) + len(batch.target.points)
        price = (self.price / _peak(cosines)).where(has_singles, -1.0)  # a negative price matches every node
        chosen = torch.stack([_chosen(expert, batch, price) for expert in scores])
        return mended_labels(truth, scores, chosen, self.options.alpha)

    def after_step(self) -> None:
        follow(self.teacher_encoder, self.encoder, self.options.momentum)
        follow(self.teacher_experts, self.experts, self.options.momentum)

    def scores(self, batch: PairBatch) -> Tensor:
        """The experts' mean, less both nodes' price. The paper keeps the matches that score above 0."""
        encoding = self.experts.projected(self.encoder(batch))
        cosines = similarities(batch, *self.experts.embed(encoding))
        plan = self.experts.plan(batch, encoding, cosines)[:, :-1, :-1]
        return (cosines / _peak(cosines) + plan / _peak(plan)) / 2 - 2 * self.price / _peak(cosines)

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.scores(batch), batch.source.mask, batch.target.mask)
