"""Kill ``xsky lightning --watch`` at random while a recorder writes, and check the final table.

python recipes/faults/watching.py FOLDER [KILLS]
"""

import random
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import xsky
from xsky.io.video.write import write_video
from xsky.simulate.lightning import Flash, storm_frames

SECONDS, FPS = 6, 50


def main() -> None:
    folder, count = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10
    (live := folder / "live").mkdir(parents=True)
    camera = xsky.Camera(width=320, height=240, lens=xsky.Directional(heading=0, field_of_view=60))
    # Every fourth flash lies across two files.
    times = [1.5 * n - 0.05 for n in range(1, 4 * count)]
    flashes = [Flash(time=at, azimuth=at % 40 - 20, strokes=(0, 0.1)) for at in times]
    frames = storm_frames(camera, flashes, duration=count * SECONDS, fps=FPS)
    files = [
        folder / "all" / time.strftime("20230612_%H%M%S.ts", time.gmtime(n * SECONDS))
        for n in range(count)
    ]
    for file in files:
        write_video(file, islice(frames, SECONDS * FPS), fps=FPS, options={"g": "50"})
    xsky.find_lightning(folder / "all", expected := folder / "expected.csv")

    table, rng = folder / "live.csv", random.Random(0)
    line = [sys.executable, "-u", "-m", "xsky", "lightning", live, "-o", table, "--watch"]
    for file in files:
        data = file.read_bytes()
        (live / file.name).write_bytes(data[: rng.randrange(len(data))])
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
            assert next(process.stdout).startswith("Watching")
            time.sleep(rng.uniform(2, 4))  # the half-written file is read after 2 s
            (live / file.name).write_bytes(data)
            time.sleep(rng.uniform(0, 5))
            assert process.poll() is None, "it stopped by itself"
            process.kill()
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        _, summary = islice(process.stdout, 2)
        process.terminate()
    same = table.read_bytes() == expected.read_bytes()
    print(f"{len(flashes)} simulated, {count} kills. {summary.strip()} As one batch: {same}")
    sys.exit(not same)


if __name__ == "__main__":
    main()
