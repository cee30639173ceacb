"""Damaged files, limits and full disks; and the CF conventions of every result."""

import resource
import shutil
import signal
import zipfile
from contextlib import contextmanager

import dask
import h5py
import pytest
import xarray as xr
from conventions import assert_cf
from typer.testing import CliRunner

import xsky
from xsky.cli import app
from xsky.clouds import params
from xsky.io import zips
from xsky.io.results import write_result
from xsky.scene.opengl import has_opengl
from xsky.simulate import agri_files

GRID = xsky.Grid(west=118, east=120, south=25, north=27, step=0.05)
TIMES = ["2023-07-22 05:00", "2023-07-22 06:00"]
ROUTE = {"latitude": [25.1, 26.9], "longitude": [118.1, 119.9]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, window = tmp_path_factory.mktemp("whole"), agri_files.window_over(GRID)
    for time in TIMES:
        scan = agri_files.write_level_1(folder / "agri", time, window)
        top, _ = agri_files.write_level_2(folder / "agri", time, window, products=["CTH", "CLM"])
    era5 = xr.load_dataset(agri_files.write_era5(folder / "plain.nc", GRID, TIMES))
    era5.to_netcdf(folder / "new.nc", encoding={name: {"zlib": True} for name in era5})
    era5.to_netcdf(folder / "old.nc", format="NETCDF3_64BIT")
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(folder / "old.nc", "data.nc")
    found = {"FDI": scan, "CTH": top, "grib": agri_files.write_grib(folder / "a.grib", era5)}
    return found | {"new": folder / "new.nc", "old": folder / "old.nc", "zip": folder / "a.zip"}


@pytest.fixture(scope="module")
def clouds(files):
    return xsky.open_agri(files["FDI"].parent, grid=GRID).sky.cloud_params().compute()


def load(kind, source):
    return (xsky.open_agri if kind.isupper() else xsky.open_era5)(source)


def spoil_values(path, name):
    with h5py.File(path) as file:
        start = file[name].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(start + 4)
        file.write(bytes(40))


@pytest.mark.parametrize("kept", [0, 0.02, 0.55, 0.99])
@pytest.mark.parametrize("kind", ["FDI", "CTH", "new", "old", "grib", "zip"])
def test_a_download_that_was_cut_short_is_named(files, tmp_path, kind, kept):
    whole = files[kind].read_bytes()
    cut = tmp_path / files[kind].name
    cut.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(xsky.FileError, match=f"{cut.name}: it is (damaged|empty).*Download"):
        load(kind, tmp_path).compute()


@pytest.mark.parametrize(
    ("kind", "name"), [("FDI", "NOMChannel12"), ("CTH", "CTH"), ("new", "cbh")]
)
def test_damage_that_is_met_only_in_computing_is_named(files, tmp_path, kind, name):
    path = tmp_path / files[kind].name
    shutil.copy(files[kind], path)
    spoil_values(path, name)
    lazy = load(kind, path)
    with pytest.raises(xsky.FileError, match=f"{path.name}: it is damaged"):
        lazy.compute()


def test_a_zeroed_heap_is_refused_before_hdf5_can_hang_on_it(files, tmp_path):
    spoilt = bytearray(files["new"].read_bytes())
    start = spoilt.index(b"GCOL") + 40
    spoilt[start : start + 100] = bytes(100)
    (tmp_path / "a.nc").write_bytes(spoilt)
    with pytest.raises(xsky.FileError, match="no size"):
        xsky.open_era5(tmp_path / "a.nc")


def test_a_damaged_result_is_named_and_nothing_is_exported(clouds, tmp_path):
    path = tmp_path / "a.nc"
    clouds.to_netcdf(path, encoding={"cloud_top_altitude": {"zlib": True}})
    spoil_values(path, "cloud_top_altitude")
    result = CliRunner().invoke(app, ["clouds", "export", str(path), "-o", str(tmp_path / "a.pvd")])
    assert "a.nc: it is damaged" in str(result.exception)
    assert list(tmp_path.iterdir()) == [path]


def test_zeroed_latitudes_are_damage(files, tmp_path):
    ds = xr.load_dataset(files["new"])
    ds.assign_coords(latitude=0 * ds.latitude).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(xsky.FileError, match="latitudes or longitudes repeat"):
        xsky.open_era5(tmp_path / "a.nc")


def test_a_header_that_claims_more_than_the_disk_is_refused(files, tmp_path):
    path = shutil.copy(files["FDI"], tmp_path)
    with h5py.File(path, "r+") as file:
        file.attrs["RegWidth"] = 1e9
    with pytest.raises(xsky.FileError, match="not on the disk"):
        xsky.open_agri(path)


def test_a_zip_s_faults_are_its_own_and_leave_nothing_unpacked(files, tmp_path, monkeypatch):
    spoilt = bytearray(files["zip"].read_bytes())
    spoilt[300:320] = bytes(20)
    (tmp_path / "a.zip").write_bytes(spoilt)
    with pytest.raises(xsky.FileError, match=r"a\.zip: it is damaged"):
        xsky.open_era5(tmp_path / "a.zip")
    with monkeypatch.context() as patch:
        patch.setattr(zips, "MAX_UNZIPPED", files["zip"].stat().st_size)
        with pytest.raises(xsky.FileError, match="the limits are"):
            xsky.open_era5(files["zip"])
    assert not list((tmp_path / "cache/xsky").iterdir())
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("data.nc", files["old"].read_bytes()[:-50])
    with pytest.raises(xsky.FileError, match=r"b\.zip/data\.nc: it is damaged"):
        xsky.open_era5(tmp_path / "b.zip")


def test_limits_are_met_before_anything_is_computed(files, tmp_path):
    lazy = xsky.open_agri(files["FDI"], grid=GRID).sky.cloud_params()
    picture, film = tmp_path / "a.png", tmp_path / "a.mp4"
    calls = [
        lambda: lazy.sky.particles(budget=1e12),
        lambda: lazy.sky.volume(levels=range(10**6)),
        lambda: lazy.sky.to_vtk(tmp_path / "a.vtp", budget=1e12),
        lambda: lazy.sky.render(picture, budget=1e8),
        lambda: lazy.sky.render(picture, size=(9000, 500)),
        lambda: lazy.sky.fly_through(film, size=(9000, 500), **ROUTE),
    ]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        for call in calls:
            with pytest.raises(xsky.XskyError, match=r"over the limit|to 8192 pixels"):
                call()
        for words in "export --budget 999999999999", "render --size 9000 500":
            result = CliRunner().invoke(app, ["clouds", *words.split(), str(files["FDI"])])
            assert isinstance(result.exception, xsky.XskyError)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", ["a.vtp", "a.vti", "a.pvd", "a.png", "a.mp4"])
def test_a_write_that_runs_out_of_room_leaves_the_earlier_file(clouds, tmp_path, name):
    drawn = name in ("a.png", "a.mp4")
    if drawn and not has_opengl():
        pytest.skip("needs OpenGL")
    data = clouds if name in ("a.pvd", "a.mp4") else clouds.isel(time=0)
    write, options = (data.sky.render, {"size": (64, 64)}) if drawn else (data.sky.to_vtk, {})
    path = tmp_path / name
    earlier = write(path, budget=500, **options).read_bytes()
    largest = max(file.stat().st_size for file in tmp_path.rglob("*.*"))
    for size in largest // 2, largest - 5:
        # On threads, another step could still be writing once the limit is lifted.
        with (
            dask.config.set(scheduler="sync"),
            files_limited_to(size),
            pytest.raises(xsky.FileError, match="room"),
        ):
            write(path, budget=500, **options)
    assert path.read_bytes() == earlier
    assert not list(tmp_path.rglob(".xsky-partial*"))


def test_no_way_of_saving_finds_a_scan_s_clouds_more_often_than_it_must(
    files, tmp_path, monkeypatch
):
    calls, retrieve = [], params.complete_or_retrieve
    monkeypatch.setattr(
        params, "complete_or_retrieve", lambda scan: calls.append(0) or retrieve(scan)
    )
    lazy = xsky.open_agri(files["FDI"].parent / "*FDI*", grid=GRID).sky.cloud_params()
    lazy.compute()
    write_result(lazy, tmp_path / "a.nc")
    write_result(lazy, tmp_path / "a.zarr")
    assert len(calls) == 3 * len(TIMES)
    lazy.sky.to_vtk(tmp_path / "a.pvd", budget=100)  # once to measure, and once to write
    assert len(calls) == 5 * len(TIMES)


@pytest.mark.parametrize("grid", [GRID, None])
def test_scenes_and_clouds_follow_cf(files, grid):
    scene = xsky.open_agri(files["FDI"].parent, grid=grid)
    assert_cf(scene)
    assert_cf(scene.sky.cloud_params(parallax=True))


@pytest.mark.parametrize("kind", ["new", "grib"])
def test_era5_follows_cf(files, kind):
    assert_cf(xsky.open_era5(files[kind]))


def test_routes_and_training_sets_follow_cf(files, clouds):
    assert_cf(clouds.sky.cloud_at(**ROUTE))
    assert_cf(clouds.sky.route_section(**ROUTE))
    assert_cf(clouds.sky.plan_route(**ROUTE))
    assert_cf(clouds.isel(time=0).sky.distance_in_cloud(altitude=3000, **ROUTE))
    scene = xsky.open_agri(files["FDI"].parent, grid=GRID)
    assert_cf(xsky.clouds.pair(scene, clouds, era5=xsky.open_era5(files["new"])))
