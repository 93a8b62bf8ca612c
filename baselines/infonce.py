"""A yardstick: the contrastive loss alone, with nothing against noise."""

from torch import Tensor

from otgm.api import PairBatch, Targets
from otgm.nn.contrastive import ContrastiveMatcher, contrastive_loss


class InfoNCE(ContrastiveMatcher):
    trains_on_unmatched = True

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        (source, target), (matched, partners) = self.embed(batch), targets.matches()
        source, target = source.index_select(0, matched), target.index_select(0, partners)
        return contrastive_loss(self.head.scale * source @ target.T)
