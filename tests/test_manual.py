"""Every example in the manual runs as written, and every link leads somewhere.

Each page gets a fresh copy of what recipes/manual_inputs.py writes, and its ``python`` and ``sh``
blocks run there in order. A block under ``<!-- not run: REASON -->`` is only checked for its syntax
and, if it is an xsky command, for its options.
"""

import glob
import re
import runpy
import shlex
import shutil
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer
from typer.testing import CliRunner

import xsky
from xsky.cli import app
from xsky.scene.opengl import has_opengl

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n+)?^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
RENDERS = re.compile(r"\.render\(|clouds render|fly_through|\.mp4")


def examples(name):
    """Give a page's blocks of code, and whether each is to run."""
    for mark, language, code in BLOCK.findall(PAGES[name]):
        assert language in ("python", "sh", "toml", "text", "math"), f"{name}: ```{language}"
        # CI itself runs the README's shell commands.
        if language == "python" or (language == "sh" and name != "README.md"):
            yield language, code, not mark


def run_command(line, *, runs):
    """Run a line as a shell would, but in this process, which has done the imports."""
    program, *words = shlex.split(line, comments=True) or [None]
    if program != "xsky":
        assert program is None or not runs, f"Only xsky's commands can be run, not: {line}"
        return
    command = typer.main.get_command(app)
    if runs:
        expanded = [found for word in words for found in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        assert not command.main(expanded, "xsky", standalone_mode=False), line
        return
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("xsky", words)


def run_page(name):
    """Run a page in the current folder, and give the names that it made."""
    names = {}
    with warnings.catch_warnings():
        warnings.simplefilter("error", xsky.XskyWarning)
        for language, code, runs in examples(name):
            if runs and RENDERS.search(code) and not has_opengl():
                pytest.skip("the rest of this page needs OpenGL")
            if language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    run_command(line, runs=runs)
            else:
                compiled = compile(code, name, "exec")
                if runs:
                    exec(compiled, names)
            plt.close("all")
    return names


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    runpy.run_path(ROOT / "recipes/manual_inputs.py")["write_inputs"](folder)
    return folder


STUDIES = [name for name in PAGES if name.startswith("docs/studies/")]
JOB_PAGES = [
    name for name in PAGES if any(examples(name)) and name not in [*STUDIES, "docs/tutorial.md"]
]


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_runs_on_real_data_in_under_30_lines(name, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(name)
    assert sum(len(code.splitlines()) for _, code, _ in examples(name)) < 30
    assert list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("name", JOB_PAGES)
def test_a_pages_examples_run(name, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    run_page(name)


# Each command may use the files of those before it.
OTHER_OPTIONS = {
    "ingest nanjing a.zarr --codec zstd --crop 0 0 200 100 --single-writer": "225 frames",
    "lightning nanjing --pattern %Y%m%d_%H%M%S --frame-rate 50": "Flashes: 8.",
    "merge east.csv east-2.csv --max-offset 0": "8 were seen by several",
    "triangulate east.csv west.csv --max-offset 5 --picture a.svg -o strikes.nc": "Located 8",
    "efficiency east.csv adtd --frames nanjing --camera east.toml --stroke-timezone Asia/Shanghai "
    "--strikes strikes.nc --currents 0,20,100": "saw 8 of 8",
    "grid meters.csv --radius 30000": "radii of 30 km",
    "grid meters.csv --radius 40000 --radius 20000 --window 20min --pick minimum --cmap viridis "
    "-o two.nc -o two.png": "radii of 40, 20 km",
    "visibility events meter.csv --threshold 30000 --clear-above 90000 --max-gap 2h": "1 fog event",
    "visibility fit harbour --camera harbour.toml --labels meter.csv --pairing distribution "
    "--memory 0min -o a.safetensors": "skill is unknown",
    "visibility run harbour --model a.safetensors --transfer --threshold 10": "0 of those in fog",
}


def test_options_that_no_example_shows(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    for line, expected in OTHER_OPTIONS.items():
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0
        assert expected in " ".join(result.output.split())
        # A command knows its own outputs, so it can run again.
        assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0


def test_the_tutorial_runs_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page("docs/tutorial.md")
    assert names["events"].sizes["event"] == 8
    assert names["series"].visibility.isnull().any()
    assert (tmp_path / "clouds.vtp").stat().st_size > 10_000
    report = (tmp_path / "xsky-demo/report.html").read_text("utf-8")
    assert "simulated" in report
    assert set(re.findall(r'(?:src|href)="(\w+)', report)) == {"data"}


def test_a_wrong_example_is_caught():
    with pytest.raises(Exception, match="No such option"):
        run_command("xsky clouds run fy4a/ --domian china", runs=False)
    with pytest.raises(xsky.FileError, match=r"nowhere\.csv"):
        run_command("xsky grid nowhere.csv", runs=True)


def test_the_camera_files_shown_are_valid():
    shown = [c for _, kind, c in BLOCK.findall(PAGES["docs/formats/files.md"]) if kind == "toml"]
    lenses = [type(xsky.Camera.from_toml(text).lens) for text in shown]
    assert lenses == [xsky.Directional, xsky.Fisheye]


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_somewhere(name):
    page = ROOT / name
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", PAGES[name])):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}, link
    for path in re.findall(r"\b(?:recipes|tests)/[\w/]+\.py", PAGES[name]):
        assert (ROOT / path).exists(), path
