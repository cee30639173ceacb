"""Stills, meteors and damaged frames, and flashes that only happen at the same time."""

import numpy as np
import pytest
from lightning.storms import bolt, dataset, glow, line, night, spans

import xsky
from xsky.io.video.write import write_video

GREEN = (0, 135, 0)  # what a frame of zeros shows


def objections(ds, **options):
    return ds.sky.lightning_candidates(**options).objection.values.tolist()


@pytest.mark.parametrize("seconds", [1, 60, 3600])
def test_among_stills_only_a_channel_is_a_flash(seconds):
    grey = night(60)
    grey[10] += glow(80)
    grey[20] += line((20, 100), (34, 101))  # the roof of a lorry
    grey[30] += bolt(100)
    grey[40] += bolt(40) + line((60, 110), (150, 112), peak=200) * (np.arange(160) % 20 < 8)
    ds = dataset(grey, fps=1 / seconds)
    events = ds.sky.lightning_events()
    assert spans(events) == [(30, 30), (40, 40)]
    np.testing.assert_allclose(events.column, [100, 40], atol=1.5)
    assert (10, 10) in spans(ds.sky.lightning_events(skip_rules=["stills"]))


def test_a_line_that_is_in_the_next_still_too_is_no_channel():
    grey = night(30)
    grey[10] += bolt(100)
    grey[11] += bolt(100, peak=100)
    assert not spans(dataset(grey, fps=1).sky.lightning_events())


def travelling_point(grey, frames, start, step):
    for number, frame in enumerate(frames):
        position = start + step * number
        grey[frame] += glow(position.real, position.imag, width=2.5, peak=220)


@pytest.mark.parametrize("step", [2 + 1j, -0.3 + 0.3j, 1 + 3j])
@pytest.mark.parametrize("flare", [50, 64])
def test_a_point_that_travels_through_a_flash_is_a_meteor(step, flare):
    grey = night(120)
    travelling_point(grey, range(36, 66), 60 + 20j, step)
    position = 60 + 20j + step * (flare - 36)
    grey[flare : flare + 2] += glow(position.real, position.imag, width=40, peak=120)
    ds = dataset(grey, fps=25)
    assert objections(ds) == ["meteor"]
    assert objections(ds.chunk(time=45)) == ["meteor"]
    assert "meteor" not in objections(ds, skip_rules=["meteor"])


def flaring_point(start, step, frames=range(44, 57)):
    grey = night(100)
    travelling_point(grey, frames, start, step)
    position = start + step * (50 - frames[0])
    grey[50:52] += glow(position.real, position.imag, width=40, peak=120)
    return grey


def test_a_point_that_follows_the_ground_is_no_meteor_except_in_a_fisheye():
    ds = dataset(flaring_point(60 + 100j, 2), fps=25)
    assert objections(ds) == ["moving"]
    lens = xsky.Fisheye(centre=(79.5, 59.5), radius=59, north=0, handedness="clockwise")
    assert objections(xsky.Camera(lens=lens).attach(ds)) == ["meteor"]


@pytest.mark.parametrize(("fps", "objection"), [(10, "meteor"), (50, "moving")])
def test_a_point_that_crosses_the_picture_in_half_a_second_is_no_meteor(fps, objection):
    assert objections(dataset(flaring_point(20 + 20j, 7 + 2j), fps=fps)) == [objection]


def test_a_passing_aircraft_does_not_make_a_flash_a_meteor():
    grey = night(120)
    travelling_point(grey, range(120), 10 + 100j, 0.4)
    grey[60] += glow(120, row=30, width=25, peak=120)
    assert spans(dataset(grey, fps=25).sky.lightning_events()) == [(60, 60)]


@pytest.mark.parametrize("colour", [GREEN, (128, 128, 128), (130, 130, 130)])
@pytest.mark.parametrize("top", [0, 60])
def test_a_decoders_fill_is_no_flash(colour, top, tmp_path):
    grey = night(120)
    grey[90] += glow(80)
    pixels = dataset(grey).image.values
    pixels[30, top:] = colour
    write_video(tmp_path / "a.mp4", pixels)
    ds = xsky.open_camera(tmp_path / "a.mp4")
    assert objections(ds) == ["damaged frame", ""]
    assert len(spans(ds.sky.lightning_events(skip_rules=["damaged frame"]))) == 2


def test_a_damaged_frame_does_not_hide_the_flash_beside_it():
    grey = night(90)
    grey[35] += glow(110, peak=40)
    ds = dataset(grey)
    ds.image.values[30] = 128
    np.testing.assert_allclose(ds.sky.lightning_events().column, [110], atol=1.5)


def test_the_picture_between_two_green_frames_is_no_flash():
    ds = dataset(night(120, level=150))
    ds.image.values[[30, 50]] = GREEN
    assert not spans(ds.sky.lightning_events())


@pytest.mark.parametrize("light", [bolt, glow])
@pytest.mark.parametrize("delay", [0, 5])
def test_flashes_far_apart_are_separate_events(light, delay):
    grey = night(80)
    grey[30] += light(25)
    grey[30 + delay] += 0.7 * light(125)
    events = dataset(grey).sky.lightning_events()
    assert spans(events) == [(30, 30), (30 + delay, 30 + delay)]
    np.testing.assert_allclose(events.column, [25, 125], atol=1.5)


@pytest.mark.parametrize("light", [bolt, glow])
def test_a_flash_is_placed_while_it_is_lit_though_another_lasts_longer(light):
    grey = night(80)
    grey[30] += 0.8 * light(25) + 0.9 * light(125)
    grey[31] += light(125)
    events = dataset(grey).sky.lightning_events()
    np.testing.assert_allclose(events.column, [25, 125], atol=1.5)
    assert events.best_frame[0] == 30


def test_two_channels_under_one_glow_are_separate_events():
    grey = night(80)
    grey[30] += bolt(20) + bolt(120) + glow(80, width=80, peak=40)
    np.testing.assert_allclose(dataset(grey).sky.lightning_events().column, [20, 120], atol=1.5)


def test_a_fisheye_tells_north_from_south_and_keeps_a_glow_across_a_sector_whole():
    size = 160, 160
    grey = night(120, size=size)
    grey[30] += glow(79.5, row=22, size=size) + glow(79.5, row=137, size=size)
    grey[80] += glow(137, row=79.5, width=25, size=size)
    lens = xsky.Fisheye(centre=(79.5, 79.5), radius=78, north=0, handedness="clockwise")
    events = xsky.Camera(lens=lens).attach(dataset(grey)).sky.lightning_events()
    assert spans(events) == [(30, 30), (30, 30), (80, 80)]
    np.testing.assert_allclose(np.sort((events.azimuth + 10) % 360 - 10), [0, 90, 180], atol=2)


def test_the_exposures_recovery_after_a_flash_does_not_join_it_to_the_next():
    grey = night(200, level=100)
    for frame in 40, 90, 140:
        grey[frame] += 50 + glow(80, width=40, peak=80)
        grey[frame + 1 : frame + 4] -= 12  # the camera lowers its exposure, and then recovers
    events = dataset(grey, fps=25).sky.lightning_events()
    assert spans(events) == [(40, 40), (90, 90), (140, 140)]


def test_a_lamp_that_stays_on_while_the_camera_darkens_the_picture_is_no_flash():
    grey = night(150, level=100)
    grey[40:] += glow(80, width=20, peak=80)
    grey[65:] *= 0.4
    assert objections(dataset(grey, fps=25)) == ["steady light"]


def test_an_unknown_rule_is_refused_with_the_known_ones():
    with pytest.raises(xsky.XskyError, match="meteor"):
        dataset(night(3)).sky.lightning_events(skip_rules=["comet"])
