import itertools

import numpy as np
import pytest
from leaf_files import leaves
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from otgm import Placer
from otgm.datasets.leaves import NAMES
from otgm.errors import OtgmError
from otgm.placement.probe import PEAKS, Peaks
from otgm.placement.structure import Structure, cheapest_peaks
from otgm.placement.views import Sampler, View


def fitted(images, points):
    return Placer("tiny", progress=False).fit(images, points, names=NAMES)


def errors(placer, images, points):
    placed = placer.predict(images)[["x", "y"]].to_numpy().reshape(points.shape)
    return np.linalg.norm(placed - points, axis=2)


@pytest.fixture(scope="module")
def placer():
    return fitted(*leaves(range(5)))


def test_five_references_place_new_leaves_within_a_pixel_and_expect_as_much(placer):
    assert np.median(errors(placer, *leaves(range(10, 14)))) < 1
    expected = placer.expected_error
    assert expected.index.tolist() == NAMES and (expected["count"] == 5).all()
    assert 0.05 < expected["median"].median() < 1.5


def test_positions_are_in_each_images_own_pixels():
    placer = fitted(*leaves(range(3), scale=2))
    assert np.median(errors(placer, *leaves([10, 11], scale=2))) < 2
    assert np.median(errors(placer, *leaves([10, 11], scale=3))) < 6


def test_references_that_turn_teach_other_turns(placer):
    def turned(numbers, turns):
        pairs = [leaves([number], turn=turn) for number, turn in zip(numbers, turns, strict=True)]
        return [images[0] for images, _ in pairs], np.concatenate([points for _, points in pairs])

    turning = fitted(*turned(range(5), [0, 1.3, 2.6, 3.9, 5.2]))
    tested = turned(range(10, 14), [0.6, 2, 3.2, 4.6])
    assert np.median(errors(turning, *tested)) < np.median(errors(placer, *tested)) / 4


def test_an_image_without_the_object_gets_low_confidence(placer):
    empty = Image.new("RGB", (240, 160), (228, 222, 205))
    assert placer.predict(empty)["confidence"].max() < 0.5
    assert placer.predict(leaves([10])[0])["confidence"].median() > 0.8


def test_a_labelled_image_keeps_its_labels(placer):
    images, points = leaves([2])
    table = placer.predict(images)
    assert (table[["x", "y"]].to_numpy() == points[0]).all() and (table["confidence"] == 1).all()


def test_a_keypoint_that_no_reference_has_is_left_out():
    images, points = leaves(range(2))
    points[:, 1] = points[0, 2] = np.nan
    with pytest.warns(UserWarning, match="No image has a label for tip"):
        placer = fitted(images, points)
    assert placer.predict(leaves([10])[0])["keypoint"].tolist() == [NAMES[0], *NAMES[2:]]


def test_one_reference_with_one_keypoint_is_enough():
    images, points = leaves([0])
    placer = Placer("tiny", progress=False).fit(images, points[:, :1])
    assert placer.predict(leaves([10])[0])[["x", "y", "confidence"]].notna().all(axis=None)
    assert not placer.expected_error["count"].any()


def test_a_saved_placer_answers_as_before_and_names_its_faults(placer, tmp_path):
    file, images = tmp_path / "leaves.safetensors", leaves([1, 10])[0]
    placer.save(file)
    loaded = Placer.load(file, progress=False)
    assert loaded.predict(images).equals(placer.predict(images))
    assert loaded.expected_error.equals(placer.expected_error)

    tensors = load_file(file)
    with safe_open(file, "pt") as opened:
        header = opened.metadata()
    save_file(tensors, tmp_path / "later", header | {"version": "99"})
    save_file({"known": tensors["known"]}, tmp_path / "damaged", header)
    (tmp_path / "cut").write_bytes(file.read_bytes()[:5000])
    for name, message in {"later": "version 99", "damaged": "is damaged", "cut": "cut short"}.items():
        with pytest.raises(OtgmError, match=message):
            Placer.load(tmp_path / name)
    with pytest.raises(OtgmError, match="not overwritten"):
        placer.save(tmp_path / "cut")


@pytest.mark.parametrize(
    ("points", "message"), [(np.ones((2, 3)), "shape"), (np.full((2, 11, 2), np.nan), "has no keypoint")]
)
def test_bad_points_are_refused(points, message):
    with pytest.raises(OtgmError, match=message):
        fitted(leaves(range(2))[0], points)


def test_a_turned_view_shows_a_pixel_where_it_says():
    pixels = np.zeros((90, 120, 3), np.uint8)
    pixels[29:32, 69:72] = 255
    view = View(60 + 45j, 6 * np.exp(0.7j), 12, 10)
    seen = Sampler(Image.fromarray(pixels)).view(view, 8)[0, 0].numpy()
    rows, columns = np.indices(seen.shape) + 0.5
    centre = ((columns + 1j * rows) * seen).sum() / seen.sum() / 8
    assert abs(view.to_pixels(centre) - (70.5 + 30.5j)) < 0.1


def test_structure_overrules_a_higher_peak_on_a_look_alike():
    shape = np.array([0, 6, 6 + 5j, 5j, 3 + 9j])
    references = shape + np.random.default_rng(0).normal(0, 0.1, (10, 5))
    places = (shape + 10 + 10j)[:, None] + 30 * np.arange(PEAKS) * np.exp(1j * np.arange(5))[:, None]
    heat = np.tile([0.6, *[0.05] * (PEAKS - 1)], (5, 1))
    places[0, :2], heat[0, :2] = [places[1, 0], places[0, 0]], [0.6, 0.5]
    peaks, structure = Peaks(places, heat, heat), Structure.fit(references, turning=False)
    assert structure.choose(peaks).places[0] == 10 + 10j
    assert structure.choose(peaks, by_transport=False).places[0] == 16 + 10j


def test_the_chosen_peaks_are_nearly_always_those_of_brute_force():
    hits = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        nodes, edges = random.uniform(0, 2, (4, 3)), random.uniform(0, 0.5, (12, 12))
        edges = (edges + edges.T) * (1 - np.kron(np.eye(4), np.ones((3, 3))))
        choices = np.array(list(itertools.product(range(3), repeat=4)))
        taken = np.eye(3)[choices].reshape(-1, 12)
        costs = taken @ nodes.ravel() + ((taken @ edges) * taken).sum(1) / 2
        hits += (cheapest_peaks(nodes, edges) == choices[costs.argmin()]).all()
    assert hits >= 9
