import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import xarray as xr
from footage import recorder_folder

import xsky
from xsky.workflows.demo import run_demo

DOCS = Path(__file__).parents[1] / "docs"


def xsky_command(*arguments, **options):
    command = [sys.executable, "-m", "xsky", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_ingest_names_a_bad_file_and_takes_the_others(tmp_path):
    files = recorder_folder(folder := tmp_path / "[videos]")
    files[1].write_bytes(files[1].read_bytes()[:-3000])
    failed = xsky_command("ingest", folder, tmp_path / "cam.zarr", "--timezone", "UTC+8")
    assert failed.returncode == 1
    assert f"{files[1]}: it is truncated" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert xr.open_zarr(tmp_path / "cam.zarr").sizes["time"] == 100

    files[1].unlink()
    again = xsky_command("ingest", folder, tmp_path / "cam.zarr", "--timezone", "UTC+8")
    assert (again.returncode, "0 new, 2 there already" in again.stdout) == (0, True)


@pytest.fixture(scope="module")
def after_demo(tmp_path_factory):
    done = xsky_command("demo", cwd=(folder := tmp_path_factory.mktemp("demo")))
    assert done.returncode == 0, done.stderr
    return folder


def test_the_demos_report_is_self_contained_and_says_that_it_is_simulated(after_demo):
    page = (after_demo / "xsky-demo/report.html").read_text("utf-8")
    assert "simulated" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_the_demo_spares_other_folders(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(xsky.FileError, match="not an earlier demo"):
        run_demo(tmp_path)


def test_the_tutorial_runs_as_written(after_demo, monkeypatch):
    monkeypatch.chdir(after_demo)
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.S
    ):
        exec(block, names)
    plt.close("all")
    assert names["events"].sizes["event"] == 8
    assert (after_demo / "clouds.vtp").stat().st_size > 10_000


def test_the_manuals_links_lead_somewhere():
    for page in DOCS.parent / "README.md", *DOCS.glob("*.md"):
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
        for name, anchor in links:
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                anchors = {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings}
                assert anchor in anchors, f"{page.name} links to {name}#{anchor}"
