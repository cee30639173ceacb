import pytest
from lightning.storms import rgb, storm

from xsky.simulate.video import write_video


@pytest.fixture(scope="session")
def storm_files(tmp_path_factory):
    """The storm as three H.264 files of five seconds."""
    folder, frames = tmp_path_factory.mktemp("storm"), rgb(storm())
    for number in range(3):
        path = folder / f"20230612_2130{5 * number:02}.avi"
        write_video(path, frames[250 * number : 250 * (number + 1)], options={"g": "25"})
    return folder
