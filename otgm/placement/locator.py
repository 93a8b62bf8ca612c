"""The way from an image to its keypoints: a look at all of it, perhaps a second look, and the zoom."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from otgm.placement.features import CellFeatures
from otgm.placement.pose import Poses
from otgm.placement.probe import Example, Probe, fit_probes
from otgm.placement.structure import Choice, Structure
from otgm.placement.views import LEAST_CELLS, MOST_CELLS, Sampler, View, as_pairs
from otgm.placement.zoom import LEVELS, SAMPLES, Refined, Samples, Zoom, draw_samples, fit_zooms

FOLDS = 5
TURNED_VIEWS, MOST_TURNS = 35, 7  # copies over all references, and of one
CLOSE_VIEWS, MOST_CLOSE_VIEWS = 30, 6
# What the first look gets wrong: in radians, as a share, and in cells.
TURN_JITTER, SIZE_JITTER, SHIFT_JITTER = 0.15, 0.07, 0.7


class Found(NamedTuple):
    points: np.ndarray  # (keypoints,), in pixels
    choice: Choice
    refined: Refined
    shift: np.ndarray  # how far the zoom moved each point, in pixels
    cell: float  # the zoom's, in pixels


@dataclass(frozen=True)
class Look:
    probe: Probe
    structure: Structure


@dataclass(frozen=True)
class Locator:
    poses: Poses
    looks: list[Look]  # one or two
    zooms: list[Zoom]  # one for each of `LEVELS`, or none
    by_transport: bool

    def locate(self, sampler: Sampler, features: CellFeatures, whole_features: Tensor) -> Found:
        whole = view = View.whole(sampler.image.size)
        first = self.looks[0]
        choice = first.structure.choose(first.probe.peaks(whole_features), self.by_transport)
        for look in self.looks[1:]:
            view = self.poses.close_view(whole, np.where(choice.known, view.to_pixels(choice.places), np.nan))
            choice = look.structure.choose(look.probe.peaks(features.of(sampler, view)), self.by_transport)
        coarse = view.to_pixels(choice.places)
        cell = zoom_cell(self.poses, whole, np.where(choice.known, coarse, np.nan))
        refined = Refined(coarse, np.zeros(len(coarse)), np.zeros(len(coarse)))
        for zoom, level in zip(self.zooms, LEVELS, strict=False):
            refined = zoom.refine(sampler, refined.points, cell, level)
        x, y = as_pairs(refined.points).clip(0.5, np.subtract(sampler.image.size, 0.5)).T
        return Found(x + 1j * y, choice, refined, np.abs(refined.points - coarse), abs(cell))


def zoom_cell(poses: Poses, whole: View, points: np.ndarray) -> complex:
    """Upright, and halfway between the two looks' cells: a close look's are too small to hold a part."""
    if not poses.looks_twice:
        return whole.step
    return poses.close_view(whole, points).step / math.sqrt(min(poses.cell, 1))


def _turned_views(poses: Poses, whole: View, points: np.ndarray, count: int, phase: float) -> list[View]:
    """At the whole view's scale, but no larger than the object needs."""
    close = poses.close_view(whole, points)
    side = min(max(math.ceil(close.columns * abs(close.step / whole.step)), LEAST_CELLS), MOST_CELLS)
    turns = np.exp(2j * np.pi * (np.arange(count) + 0.5 + phase) / (count + 1))
    return [View(close.centre, whole.step * turn, side, side) for turn in turns]


def _jittered(view: View, random: np.random.Generator) -> View:
    turn, size, across, down = random.normal(size=4)
    return replace(
        view,
        centre=view.centre + SHIFT_JITTER * complex(across, down) * view.step,
        step=view.step * np.exp(SIZE_JITTER * size + 1j * TURN_JITTER * turn),
    )


def _looks(examples: list[Example], points: np.ndarray, folds: int, turning: bool) -> list[Look]:
    owners = np.arange(len(points)) % max(folds, 1)
    looks = []
    for fold, probe in enumerate(fit_probes(examples, folds)):
        kept = points[owners != fold] if fold < folds else points
        looks.append(Look(probe, Structure.fit(kept, turning)))
    return looks


def fit_locator(
    images: Sequence[Image.Image],
    points: np.ndarray,
    features: CellFeatures,
    random: np.random.Generator,
    *,
    by_transport: bool,
    second_look: bool,
    zoom: bool,
    tick: Callable[[], object],
) -> tuple[Locator, list[Found]]:
    """The locator, and what is found in each reference when its fold is left out: nothing, if it is alone.

    `points` is (references, keypoints), in pixels. `tick` is called twice for each reference.
    """
    count = len(images)
    folds = min(count, FOLDS) if count > 1 else 0
    wholes = [View.whole(image.size) for image in images]
    in_cells = np.array([view.to_cells(own) for view, own in zip(wholes, points, strict=True)])
    poses = Poses.fit(in_cells)
    poses = replace(poses, looks_twice=poses.looks_twice and second_look)

    first: list[Example] = []
    second: list[Example] = []
    samples: list[list[Samples]] = [[] for _ in LEVELS] if zoom else []
    whole_features, upright = [], []
    for number, (whole, own) in enumerate(zip(wholes, points, strict=True)):
        sampler, fold = Sampler(images[number]), number % max(folds, 1)
        whole_features.append(features.of_whole(sampler))
        first.append(Example(whole_features[-1], in_cells[number], fold))
        if poses.looks_twice:
            for view in _turned_views(
                poses, whole, own, min(TURNED_VIEWS // count, MOST_TURNS), random.random()
            ):
                first.append(Example(features.of(sampler, view), view.to_cells(own), fold))
            close = poses.close_view(whole, own)
            upright.append(close.to_cells(own))
            for _ in range(min(math.ceil(CLOSE_VIEWS / count), MOST_CLOSE_VIEWS)):
                view = _jittered(close, random)
                second.append(Example(features.of(sampler, view), view.to_cells(own), fold))
        cell = zoom_cell(poses, whole, own)
        for drawn, level in zip(samples, LEVELS, strict=False):
            drawn.append(
                Samples(*draw_samples(sampler, own, cell, level, max(SAMPLES // count, 4), random), fold)
            )
        tick()

    looks = [_looks(first, in_cells, folds, turning=poses.looks_twice)]
    if poses.looks_twice:
        looks.append(_looks(second, np.array(upright), folds, turning=False))
    zooms = [fit_zooms(drawn, folds) for drawn in samples]
    locators = [
        Locator(poses, [each[fold] for each in looks], [each[fold] for each in zooms], by_transport)
        for fold in range(folds + 1)
    ]
    left_out = []
    for number in range(count if folds else 0):
        left_out.append(
            locators[number % folds].locate(Sampler(images[number]), features, whole_features[number])
        )
        tick()
    return locators[-1], left_out
