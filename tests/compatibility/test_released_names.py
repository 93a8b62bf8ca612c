"""Every name that the docs, `examples/` and `baselines/` used at release dd3c178."""

from importlib import import_module
from operator import attrgetter

import pytest

NAMES = {
    "otgm.api": """Annotations FeatureMaps Graphs Images Matcher PairBatch Targets Targets.matrix Graphs.mask
        Graphs.owner Graphs.position Graphs.padded Graphs.edge_lists Graphs.edge_mask Graphs.padded_edges
        Matcher.loss Matcher.predict Matcher.learns Matcher.prepare Matcher.parameter_groups
        Matcher.after_step Matcher.embed Matcher.trust""",
    "otgm.cli": "main",
    "otgm.errors": "OtgmError",
    "otgm.gwdr": "Affinity Factor GWDR SRGWClustering solve_srgw",
    "otgm.match": "find_run match_images",
    "otgm.nn.affinity": "GatedAffinity GatedAffinity.nodes GatedAffinity.edges edge_ends",
    "otgm.nn.contrastive": "ContrastiveMatcher contrastive_loss similarities",
    "otgm.nn.encoder": "Encoder Encoding Encoder.add_denoiser Encoder.maps Encoder.read Encoder.refine",
    "otgm.nn.graphs": "move_points",
    "otgm.nn.spline": "SplineBasis SplineConv",
    "otgm.testing": "check_method",
    "otgm.transport": """Transport blackbox_qap cosine_cost fused_gromov_wasserstein gromov_wasserstein
        hungarian log_sinkhorn solve_qap wasserstein""",
}


@pytest.mark.parametrize("module", NAMES)
def test_the_released_names_import(module):
    imported = import_module(module)
    for name in NAMES[module].split():
        attrgetter(name)(imported)
