"""A yardstick: the Hungarian algorithm on the cosine similarity of untrained backbone features."""

from torch import Tensor

from otgm.api import Matcher, PairBatch
from otgm.nn.contrastive import similarities, untrained_embeddings
from otgm.nn.encoder import Encoder
from otgm.transport import hungarian


class Hungarian(Matcher):
    encoder: Encoder
    learns = False

    def embed(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        return untrained_embeddings(self.encoder, batch)

    def scores(self, batch: PairBatch) -> Tensor:
        return similarities(batch, *self.embed(batch))

    def predict(self, batch: PairBatch) -> Tensor:
        return hungarian(self.scores(batch), batch.source.mask, batch.target.mask)
