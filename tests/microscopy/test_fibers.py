import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage, stats

pytest.importorskip("skimage")

from benchmarks.fibers import errors, published_drawing, real_field, summary
from radmil.datasets.fibers import draw_fibers, paint_fibers
from radmil.microscopy import fiber_ridges
from radmil.microscopy.fibers import axial_statistics, trace_fibers

LIMITS = [15, 15, 15, 5]


def line(degrees, length=160, centre=(100, 100)):
    along = np.linspace(-length / 2, length / 2, length + 1)[:, None]
    return centre + along * [np.cos(np.radians(degrees)), -np.sin(np.radians(degrees))]


def traced(*paths, width=4):
    image = paint_fibers(paths, [width] * len(paths), [200] * len(paths), 200)
    return trace_fibers(image.astype(np.uint8)).table


def apart(a, b):
    return np.abs((a - b + 90) % 180 - 90)


@given(st.floats(0, 180), st.floats(3, 10))
def test_a_straight_fibre_is_measured(degrees, width):
    (fiber,) = traced(line(degrees), width=width).itertuples()
    assert apart(fiber.angle, degrees) < 1.5
    assert fiber.length == pytest.approx(160, rel=0.07)
    assert fiber.width == pytest.approx(width, rel=0.1)
    assert fiber.straightness > 0.97


def test_angles_run_anticlockwise_as_displayed():
    rising = ndimage.binary_dilation(np.eye(100)[::-1], iterations=2).astype(np.uint8)
    assert trace_fibers(rising).table["angle"].tolist() == [pytest.approx(45, abs=2)]


def test_a_half_circle_has_straightness_two_over_pi():
    turn = np.linspace(0, np.pi, 200)
    (fiber,) = traced(100 + 60 * np.c_[np.cos(turn), np.sin(turn)]).itertuples()
    assert fiber.length == pytest.approx(60 * np.pi, rel=0.04)
    assert fiber.straightness == pytest.approx(2 / np.pi, abs=0.03)


@given(st.floats(0, 180), st.floats(25, 90))
def test_fibres_are_followed_through_a_crossing(first, between):
    table = traced(line(first), line(first + between))
    assert len(table) == 2
    assert table["length"].min() > 150
    assert all(apart(table["angle"], angle).min() < 2 for angle in (first, first + between))


def test_a_lattice_gives_its_bars():
    bars = [line(0, centre=(100, at)) for at in range(40, 161, 20)]
    table = traced(*bars, *(bar[:, ::-1] for bar in bars))
    assert table["length"].tolist() == pytest.approx([160] * 14, rel=0.05)


def test_close_neighbours_stay_apart_and_small_gaps_are_bridged():
    assert len(traced(line(20), line(20, centre=(100, 108)))) == 2
    assert len(traced(line(20)[:75], line(20)[85:])) == 1
    assert len(traced(line(20)[:65], line(20)[95:])) == 2


def test_a_ring_is_one_fibre():
    turn = np.linspace(0, 2 * np.pi, 400)
    table = traced(100 + 60 * np.c_[np.cos(turn), np.sin(turn)])
    assert table["length"].tolist() == [pytest.approx(120 * np.pi, rel=0.04)]


@pytest.mark.parametrize("noise", [0, 15, 45])
def test_drawn_fields_with_crossings_and_noise(noise):
    image, truth = draw_fibers(noise=noise, random_state=100 + noise)
    np.testing.assert_array_less(np.abs(errors(trace_fibers(image).table, truth)), LIMITS)


@pytest.mark.parametrize("number", [0, 1])
def test_published_drawings(real_data, number):
    image, truth = published_drawing(real_data, number)
    np.testing.assert_array_less(np.abs(errors(trace_fibers(image).table, truth)), LIMITS)


@pytest.mark.parametrize("number", [1, 2])
def test_real_fields_agree_with_ct_fire(real_data, number):
    image, reference = real_field(real_data, number)
    ours, theirs = summary(trace_fibers(image).table), summary(reference)
    assert apart(ours["angle"], theirs["angle"]) < 10
    assert ours["alignment"] == pytest.approx(theirs["alignment"], abs=0.1)


@pytest.mark.parametrize("degrees", [37, 90])
def test_rotation_turns_the_angles_alone(degrees):
    image, _ = draw_fibers(random_state=200)
    before = trace_fibers(image).table
    after = trace_fibers(ndimage.rotate(image, degrees, output=np.float32)).table
    off = errors(after, before.assign(angle=before["angle"] + degrees))
    np.testing.assert_array_less(np.abs(off), [10, 10, 10, 4])


def test_gain_and_offset_do_not_matter():
    image, _ = draw_fibers(12, 256)
    rescaled = trace_fibers(image * np.uint16(200) + 1000).table
    np.testing.assert_allclose(rescaled, trace_fibers(image).table, atol=0.5)


def test_blocks_leave_no_seams(monkeypatch):
    image, _ = draw_fibers(15, 300)
    whole = trace_fibers(image).table
    monkeypatch.setattr(fiber_ridges, "BLOCK", 110)
    np.testing.assert_allclose(trace_fibers(image).table, whole, atol=0.5)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: np.zeros((256, 256)),
        lambda rng: np.full((256, 256), 255),
        lambda rng: rng.normal(100, 20, (256, 256)),
        lambda rng: rng.poisson(0.05, (256, 256)),
        lambda rng: np.pad(rng.normal(100, 5, (128, 128)), 64),
        lambda rng: np.tile(np.arange(256), (256, 1)),
    ],
    ids=["black", "white", "noise", "stray photons", "edges", "ramp"],
)
def test_nothing_is_found_where_there_are_no_fibres(draw):
    assert trace_fibers(draw(np.random.default_rng(0)).astype(np.uint8)).table.empty


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=70)))
def test_any_image_gives_valid_measures(image):
    table = trace_fibers(image, min_length=1).table
    assert np.isfinite(table.to_numpy()).all()
    assert table["straightness"].between(0, 1).all()
    assert table["angle"].between(0, 180, inclusive="left").all()


@given(st.lists(st.floats(-40, 40), min_size=1))
def test_axial_statistics_equal_scipy(degrees):
    mean, sd, alignment = axial_statistics(np.array(degrees) % 180)
    assert apart(mean, stats.circmean(degrees, high=180)) < 1e-6
    assert sd == pytest.approx(stats.circstd(degrees, high=180), abs=1e-4)
    assert 1 - alignment == pytest.approx(stats.circvar(degrees, high=180), abs=1e-9)
