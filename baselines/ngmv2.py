"""NGMv2 (Wang, Yan and Yang, TPAMI 2022): a graph network that classifies the candidate matches."""

from dataclasses import dataclass

from torch import Tensor

from otgm.api import PairBatch, Targets
from otgm.nn.association import AssociationMatcher, summed_cross_entropy


@dataclass(frozen=True)
class Options:
    temperature: float = 0.05

    def __post_init__(self) -> None:
        if self.temperature <= 0:
            raise ValueError("temperature must be positive")


class NGMv2(AssociationMatcher):
    trains_on_unmatched = True

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        """Σ BCE(S, Y) / Σ n."""
        entropy = summed_cross_entropy(batch, self.soft_matching(batch), targets.matrix(batch))
        return entropy / len(batch.source.points)
