"""``xsky view`` on a virtual screen, under a real mouse."""

import os
import queue
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import xarray as xr
from PIL import ImageGrab

pytestmark = pytest.mark.usefixtures("_opengl")

SCREENLESS = {
    k: v for k, v in os.environ.items() if k not in ("DISPLAY", "VTK_DEFAULT_OPENGL_WINDOW")
}
COMMAND = [
    sys.executable,
    "-u",
    "-m",
    "xsky",
    "view",
    "a.nc",
    "--budget",
    "5000",
    "--size",
    "1000",
    "600",
]


@contextmanager
def running(command, **options):
    """Start a program, and give it with a function that waits for a line of its output."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        lines = queue.Queue()
        threading.Thread(target=lambda: [*map(lines.put, process.stdout), lines.put(None)]).start()

        def expect(pattern):
            for line in iter(lambda: lines.get(timeout=90), None):
                found = re.search(pattern, line)
                if found:
                    return found
            pytest.fail(f"{command[0]} ended before it said {pattern}")

        try:
            yield process, expect
        finally:
            process.terminate()
            process.wait()


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs a virtual screen: apt install xvfb xdotool")
    server = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1000x600x24"]
    # By default it restarts when its last client leaves, and meanwhile refuses the next one.
    with running([*server, "-noreset"]) as (_, expect):
        yield f":{expect('[0-9]+')[0]}"


def test_clicks_probe_a_point_draw_a_route_and_move_through_time(even_sky, tmp_path, display):
    east = np.arange(20) >= 10
    skies = [even_sky(2000, top, 0.8 * east) for top in (5000, 14_000)]
    times = xr.date_range("2023-07-22 03:00", periods=2, freq="h")
    xr.concat(skies, "time", data_vars="all").assign_coords(time=times).to_netcdf(tmp_path / "a.nc")
    environment = SCREENLESS | {"DISPLAY": display}

    def mouse(words):
        subprocess.run(["xdotool", *words.split()], env=environment, check=True, timeout=90)

    with running(COMMAND, cwd=tmp_path, env=environment) as (process, expect):
        expect("Showing 2023-07-22 03:00")
        mouse("search --sync --onlyvisible --name xsky windowmove --sync 0 0 windowfocus")
        # The map is 177 pixels square, around (857, 507), and two degrees wide.
        mouse("mousemove 901 463 click 1")
        found = expect(r"At (\S+), (\S+): cloud, 2,000 to 5,000 m, cover 80%")
        assert (float(found[1]), float(found[2])) == pytest.approx((1.45, -138.55), abs=0.03)
        mouse("mousemove 813 507 click 1")
        expect("At .*: clear")
        mouse("mousemove 780 507 mousedown 1 mousemove 935 507 mouseup 1")
        expect(r"Least cloud: 0 of 19\d km in cloud")
        mouse("mousemove 300 510 click 1")
        expect(r"Level at [234],\d00 m: [78]\d of")
        mouse("mousemove 935 440 click 3")
        expect(r"(--via \S+ ){3}")
        red = np.asarray(ImageGrab.grab(xdisplay=display)).astype(int) @ [1, -1, -1] > 100
        assert min(red[:390].sum(), red[400:, 760:].sum()) > 100  # the route, in 3D and on the map
        mouse("mousemove 325 380 mousedown 1 mousemove 500 380 mousemove 700 380 mouseup 1")
        expect("Showing 2023-07-22 04:00")
        mouse("mousemove 901 463 click 1")
        expect("2,000 to 14,000 m")
        mouse("key q")
        assert process.wait(60) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_without_a_screen_the_error_says_so(tmp_path):
    result = subprocess.run(COMMAND, cwd=tmp_path, env=SCREENLESS, capture_output=True, text=True)
    assert result.returncode == 1
    assert "needs a screen" in result.stderr
