"""URL (Nurlanov et al., AAAI 2023): each keypoint is classified among its class's names."""

from dataclasses import dataclass

from otgm.nn.naming import NamingMatcher, NamingOptions


@dataclass(frozen=True)
class Options(NamingOptions):
    pass


class URL(NamingMatcher):
    """A softmax over the names for each node. It is `otgm-atlas` before any of that method's additions."""
