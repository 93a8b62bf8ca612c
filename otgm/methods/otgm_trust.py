"""OTGM that checks its annotations before it learns from them. Our addition, and no part of the paper."""

from dataclasses import dataclass

import torch
from torch import Tensor

from otgm.api import Annotations, PairBatch, Targets
from otgm.methods.otgm import OTGM
from otgm.methods.otgm import Options as OtgmOptions
from otgm.methods.trust import judge
from otgm.nn.graphs import move_points


@dataclass(frozen=True)
class Options(OtgmOptions):
    doubt_below: float = 0.15  # a keypoint of less trust is doubted
    doubted_weight: float = 1.0  # its weight in the contrastive loss
    repair: bool = True  # move it to its likeliest place


class OTGMTrust(OTGM):
    options: Options

    def prepare(self, annotations: Annotations) -> None:
        verdict = judge(annotations, self.encoder.maps)
        doubted = verdict.trust < self.options.doubt_below
        self.trust = verdict.trust
        self.keypoint_weights = torch.where(doubted, self.options.doubted_weight, 1.0)
        self.points = verdict.points.where(doubted[:, None] & self.options.repair, annotations.points)

    def loss(self, batch: PairBatch, targets: Targets) -> Tensor:
        source = move_points(batch.source, self.points[targets.source_ids])
        target = move_points(batch.target, self.points[targets.target_ids])
        return super().loss(PairBatch(source, target), targets)

    def weights(self, targets: Targets) -> Tensor:
        return (
            self.keypoint_weights[targets.source_ids]
            * self.keypoint_weights[targets.target_ids[targets.partner]]
        )
