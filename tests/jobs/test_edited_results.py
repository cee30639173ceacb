"""NetCDF and Zarr results go on growing after a user has changed them with xarray."""

import shutil

import numpy as np
import pytest
import xarray as xr

pytestmark = [
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.parametrize("suffix", [".nc", ".zarr"]),
]


def save(ds, path, **options):
    (ds.to_zarr if path.suffix == ".zarr" else ds.to_netcdf)(path, **options)


def adder(archive, tmp_path, output):
    """Give a function that adds inputs by their numbers, and loads the result."""

    def add(*numbers):
        for number in numbers:
            archive.put(tmp_path / "inputs", number)
        archive.find(tmp_path / "inputs", output)
        return xr.load_dataset(output)

    return add


@pytest.mark.parametrize(
    ("values", "empty"),
    [([7, 8], np.nan), ([True, False], False), (np.array(["a", "bc"], object), "")],
)
def test_added_variables_are_empty_in_new_rows(archives, tmp_path, suffix, values, empty):
    output = tmp_path / f"maps{suffix}"
    add = adder(archives("grid"), tmp_path, output)
    attributes = add(0, 2).attrs
    save(xr.Dataset({"mine": ("time", values)}), output, mode="a")  # Zarr loses its attributes
    np.testing.assert_equal(add(3)["mine"].values.tolist(), [*values, empty])
    maps = add(1)
    np.testing.assert_equal(maps["mine"].values.tolist(), [values[0], empty, values[1], empty])
    assert maps.attrs.keys() == attributes.keys()


def test_a_group_survives_a_late_input(archives, tmp_path, suffix):
    output = tmp_path / f"maps{suffix}"
    add = adder(archives("grid"), tmp_path, output)
    add(0, 2)
    notes = xr.Dataset({"height": ("mast", [10.0, 20.0])}, attrs={"by": "Ann"})
    save(notes, output, mode="a", group="notes/masts")
    assert add(1).sizes["time"] == 3
    xr.testing.assert_identical(xr.load_dataset(output, group="notes/masts"), notes)


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize(
    "change",
    [
        lambda maps: maps.transpose("time", "longitude", "latitude"),
        lambda maps: maps.assign_coords(row_id=("time", maps["row_id"].values.tolist())),
    ],
    ids=["transposed", "text of fixed length"],
)
def test_a_result_may_be_saved_in_another_form(archives, tmp_path, suffix, change):
    output = tmp_path / f"maps{suffix}"
    add = adder(archives("grid"), tmp_path, output)
    changed = change(add(0, 1).drop_encoding())
    shutil.rmtree(output) if output.is_dir() else output.unlink()
    save(changed, output, **{"unlimited_dims": ["time"]} if suffix == ".nc" else {})
    maps = add(2).transpose("time", "latitude", "longitude")
    at_once = adder(archives("grid"), tmp_path, tmp_path / f"at_once{suffix}")()
    xr.testing.assert_equal(maps["visibility"], at_once["visibility"])


def test_a_link_leads_to_the_result_that_grows(archives, tmp_path, suffix):
    output, link = tmp_path / f"maps{suffix}", tmp_path / f"latest{suffix}"
    adder(archives("grid"), tmp_path, output)(0, 2)
    link.symlink_to(output.name)
    adder(archives("grid"), tmp_path, link)(1)
    assert link.is_symlink()
    assert xr.load_dataset(output).sizes["time"] == 3
