import pytest
from suite import ROOT

from otgm.config.loading import METHOD_SOURCES
from otgm.testing import check_method

PLUG_IN = """
import torch
from otgm.api import Matcher
from otgm.nn.contrastive import similarities
from otgm.transport import hungarian

class Mine(Matcher):
    def loss(self, batch, targets):
        return self.encoder(batch).source.square().mean() * {factor}

    def predict(self, batch):
        scores, masks = similarities(batch, *self.embed(batch)), (batch.source.mask, batch.target.mask)
        return {answer}
"""


@pytest.mark.parametrize(
    ("source", "options"),
    [
        *((source, {}) for source in METHOD_SOURCES.values()),
        (ROOT / "examples" / "attention.py", {}),
        (METHOD_SOURCES["otgm"], {"shared_plan": False, "decode_with_plan": True}),
        (METHOD_SOURCES["common"], {"denoiser": True}),
        (METHOD_SOURCES["bbgm"], {"denoiser": True, "edge_costs": False}),
    ],
    ids=lambda value: getattr(value, "stem", None) or "-".join(value),
)
def test_our_methods_keep_the_contract(source, options):
    assert check_method(source, options) is None


@pytest.mark.parametrize(
    ("factor", "answer", "complaint"),
    [
        ("float('nan')", "hungarian(scores, *masks)", "loss is nan at step 1"),
        (1, "scores", "integer tensor of shape"),
        (1, "torch.zeros(scores.shape[:2]).long()", "share one target"),
        (1, "hungarian(scores)", "outside its target graph"),
        (1, "hungarian(scores * 0, *masks)", "order of the keypoints"),
        (1, "hungarian(scores * (-1) ** len(scores), *masks)", "other pairs in the batch"),
    ],
)
def test_a_broken_method_is_caught(tmp_path, factor, answer, complaint):
    source = tmp_path / "mine.py"
    source.write_text(PLUG_IN.format(factor=factor, answer=answer))
    with pytest.raises(AssertionError, match=complaint):
        check_method(source)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"betta": 1}, "no option 'betta'"),
        ({"beta": "much"}, "beta .*number"),
        ({"beta": 2}, "between 0 and 1"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_method(METHOD_SOURCES["otgm"], options)
