"""A yardstick: the contrastive loss alone, with nothing against noise."""

from torch import Tensor

from otgm.api import PairBatch, Targets
from otgm.nn.contrastive import ContrastiveMatcher, contrastive_loss


class InfoNCE(ContrastiveMatcher):
    trains_on_unmatched = True

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        source, target = self.embed(batch)
        matched = targets.partner >= 0
        return contrastive_loss(self.head.scale * source[matched] @ target[targets.partner[matched]].T)
