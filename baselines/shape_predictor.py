"""`dlib`: dlib's cascade of regression trees (Kazemi and Sullivan, 2014), which ml-morph trains on landmarks.

It refines a mean shape inside a box: the whole image, or the one that dlib's HOG detector finds.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from otgm.errors import OtgmError
from otgm.placement import PlacementMethod

BOX_MARGIN = 1.2  # a detector's box, as a multiple of the keypoints' usual extent


@dataclass(frozen=True)
class Options:
    detect_below: float = 0.15  # an object that covers less of the image is first found by the detector
    tree_depth: int = 2
    cascade_depth: int = 15
    trees: int = 300
    nu: float = 0.1
    samples: int = 1000  # starting shapes, over all references
    jitter: float = 0.25


def _dlib() -> Any:
    try:
        import dlib
    except ImportError:
        raise OtgmError("dlib is not installed. Run `pip install dlib-bin`.") from None
    return dlib


class ShapePredictor(PlacementMethod):
    def fit(self, images: Sequence[Image.Image], points: np.ndarray) -> None:
        dlib, options = _dlib(), self.options
        pixels = [np.asarray(image) for image in images]
        boxes = [dlib.rectangle(0, 0, *image.size) for image in images]
        self.detector, around = None, self._boxes_around(points)
        if around[0].area() < options.detect_below * boxes[0].area():
            self.detector = self._trained_detector(pixels, around)
            boxes = around if self.detector else boxes

        settings = dlib.shape_predictor_training_options()
        settings.tree_depth, settings.cascade_depth = options.tree_depth, options.cascade_depth
        settings.num_trees_per_cascade_level, settings.nu = options.trees, options.nu
        settings.oversampling_amount = max(options.samples // len(images), 1)
        settings.oversampling_translation_jitter = options.jitter
        settings.random_seed, settings.num_threads = str(self.setup.seed), 1
        # Only dlib's file format can leave a keypoint out of an image.
        with tempfile.TemporaryDirectory() as name:
            listing, model = _write_listing(Path(name), images, points, boxes), str(Path(name, "model.dat"))
            dlib.train_shape_predictor(str(listing), model, settings)
            self.predictor = dlib.shape_predictor(model)
        self.usual_box = boxes[0]

    @staticmethod
    def _boxes_around(points: np.ndarray) -> list[Any]:
        """All of one size, since the detector's window has one shape."""
        low, high = np.nanmin(points, 1), np.nanmax(points, 1)
        half = np.maximum(np.median(high - low, 0) * BOX_MARGIN, 40) / 2
        corners = np.hstack([(low + high) / 2 - half, (low + high) / 2 + half]).round().astype(int)
        return [_dlib().rectangle(*each) for each in corners.tolist()]

    @staticmethod
    def _trained_detector(pixels: list[np.ndarray], boxes: list[Any]) -> Any:
        settings = _dlib().simple_object_detector_training_options()
        settings.C, settings.num_threads = 5, 1
        try:
            return _dlib().train_simple_object_detector(pixels, [[box] for box in boxes], settings)
        except RuntimeError:  # its window can't cover the boxes, as when the object fills the image
            return None

    def predict(self, image: Image.Image) -> tuple[np.ndarray, None]:
        dlib, pixels = _dlib(), np.asarray(image)
        box = dlib.rectangle(0, 0, *image.size)
        if self.detector:
            found, _, _ = dlib.simple_object_detector.run_multiple([self.detector], pixels, 0, -2.0)
            box = found[0] if found else self.usual_box
        return np.array([(part.x, part.y) for part in self.predictor(pixels, box).parts()], float), None


def _write_listing(folder: Path, images: Sequence[Image.Image], points: np.ndarray, boxes: list[Any]) -> Path:
    root = ElementTree.Element("dataset")
    listed = ElementTree.SubElement(root, "images")
    for number, (image, own, box) in enumerate(zip(images, points, boxes, strict=True)):
        image.save(folder / f"{number}.bmp")
        entry = ElementTree.SubElement(listed, "image", file=f"{number}.bmp")
        sides = {"left": box.left(), "top": box.top(), "width": box.width(), "height": box.height()}
        holder = ElementTree.SubElement(entry, "box", {name: str(value) for name, value in sides.items()})
        for keypoint in np.flatnonzero(np.isfinite(own).all(1)):
            x, y = (str(round(value)) for value in own[keypoint])
            ElementTree.SubElement(holder, "part", name=f"{keypoint:04d}", x=x, y=y)
    ElementTree.ElementTree(root).write(folder / "listing.xml")
    return folder / "listing.xml"
