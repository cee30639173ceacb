"""Results as GIS programs see them."""

import json

import numpy as np
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_allclose
from pyproj import CRS, Geod, Transformer
from shapely.geometry import shape
from station_data import haversine, hourly, reports

from xsky import Grid, XskyError
from xsky.core.grid import grid_coords
from xsky.export.gis import to_geojson, to_geotiff
from xsky.simulate.clouds import cloud_field

pytest.importorskip("rioxarray")

CITY = Grid(west=121, east=122, south=31, north=31.7, step=0.02)


def utm_area():
    from pyresample import create_area_def

    return create_area_def("utm", 32651, area_extent=(3e5, 343e4, 4e5, 351e4), shape=(40, 50))


@pytest.fixture(params=["degrees", "projected"])
def maps(request):
    grid = CITY if request.param == "degrees" else utm_area()
    return reports([31.2, 31.5], [121.2, 121.8], [300, 5000]).sky.cressman(grid, radii=15_000)


def test_rioxarray_reprojects_maps_unaided(maps, tmp_path):
    maps.to_netcdf(tmp_path / "maps.nc")
    saved = xr.load_dataset(tmp_path / "maps.nc")
    x, y = Transformer.from_crs(4326, 3857, always_xy=True).transform(121.2, 31.2)
    for field in maps.visibility, saved.visibility, maps.visibility.where(maps.visibility < 1000):
        warped = field.rio.reproject(3857)
        assert warped.sel(x=x, y=y, method="nearest").item() == pytest.approx(300)
        assert np.isnan(warped.sel(x=x + 30_000, y=y, method="nearest").item())


def test_clouds_have_a_grid_mapping_too():
    clouds = cloud_field(CITY)
    assert clouds.cloud_top_altitude.rio.crs.to_epsg() == 4326
    assert CRS.from_cf(clouds.crs.attrs).equals(CRS(4326))


def test_a_geotiff_has_each_value_at_its_place(maps, tmp_path):
    import rasterio

    with rasterio.open(to_geotiff(maps, tmp_path / "fog.tif")) as file:
        to_file = Transformer.from_crs(4326, file.crs, always_xy=True)
        places = [
            to_file.transform(*place) for place in [(121.2, 31.2), (121.8, 31.5), (121.5, 31.3)]
        ]
        assert_allclose(np.ravel(list(file.sample(places))), [300, 5000, np.nan], rtol=1e-5)
        assert file.transform.e < 0 < file.transform.a
        assert file.descriptions == ("visibility 2021-04-13T05:00:00Z",)
        assert np.isnan(file.nodata)


def test_a_geotiff_has_a_band_for_each_time_and_serves_as_terrain(tmp_path):
    import rioxarray

    lazy = hourly(CITY, times=3).sky.cressman(CITY)
    path = to_geotiff(lazy, tmp_path / "fog.tif", variable="fog_probability")
    assert_allclose(rioxarray.open_rasterio(path)[:, ::-1], lazy.fog_probability)
    with pytest.raises(XskyError, match="evenly spaced"):
        to_geotiff(lazy.isel(longitude=[0, 1, 7]), tmp_path / "uneven.tif")

    ds = reports(31.3, [121.2, 121.8], [300, 5000])
    hill = xr.where(lazy.longitude > 121.3, 900.0, 0.0).broadcast_like(lazy.latitude)
    hill = hill.to_dataset(name="height")
    expected = ds.sky.cressman(CITY, terrain=hill).visibility
    raster = rioxarray.open_rasterio(to_geotiff(hill, tmp_path / "hill.tif"))
    assert_allclose(ds.sky.cressman(CITY, terrain=raster).visibility, expected, rtol=1e-4)
    projected = ds.sky.cressman(CITY, terrain=raster.rio.reproject(32651)).visibility
    assert np.isclose(projected, expected, rtol=0.01).mean() > 0.9


def polygons(path):
    features = json.loads(path.read_text())["features"]
    return [(item["properties"], np.array(item["geometry"]["coordinates"][0])) for item in features]


def test_geojson_outlines_the_fog(maps, tmp_path):
    ((properties, ring),) = polygons(to_geojson(maps, tmp_path / "fog.geojson"))
    assert properties == {"time": "2021-04-13T05:00:00Z", "variable": "visibility", "below": 1000}
    assert_allclose(haversine(ring[:, 1], ring[:, 0], 31.2, 121.2), 15_000, atol=3000)
    assert (ring[0] == ring[-1]).all()
    x, y = (ring - ring[0]).T
    assert np.sum(x[:-1] * y[1:] - x[1:] * y[:-1]) > 0  # anticlockwise
    assert not polygons(to_geojson(maps, tmp_path / "none.geojson", levels=300))
    assert polygons(to_geojson(maps, tmp_path / "p.geojson", variable="fog_probability"))


def around(epsg, latitude, longitude):
    from pyresample import create_area_def

    x, y = Transformer.from_crs(4326, epsg, always_xy=True).transform(longitude, latitude)
    extent = x - 5e5, y - 5e5, x + 5e5, y + 5e5
    return create_area_def("area", epsg, area_extent=extent, shape=(60, 60))


def band(west):
    axes = {"latitude": np.arange(-5, 5, 0.25), "longitude": np.arange(west, west + 360, 0.25)}
    return xr.Dataset(coords=axes)


@pytest.mark.parametrize("clear_metres", [0, 100_000], ids=["disc", "ring"])
@pytest.mark.parametrize(
    ("grid", "latitude", "longitude"),
    [
        (Grid(west=175, east=-175, south=-5, north=5, step=0.25), 0, 180),
        (Grid(west=175.1, east=-175, south=-5, north=5, step=0.25), 0, 179.5),
        (band(-179.9), 0, 180),
        (band(0), 0, 0),
        (around(32660, 50, 180), 50, 180),
        (around(3413, 90, 0), 90, 0),
        (around(3413, 90, 0), 88.5, 170),
        (around(3031, -90, 0), -90, 0),
    ],
    ids=["on 180", "astride", "seam at 180", "seam at 0", "UTM", "north", "off the pole", "south"],
)
def test_geojson_at_the_date_line_and_poles(tmp_path, grid, latitude, longitude, clear_metres):
    # The fog reaches from `clear_metres` to 300 km from a place, so its area is known.
    coords = grid_coords(grid)
    latitudes, longitudes = xr.broadcast(coords.latitude, coords.longitude)
    metres = haversine(latitudes, longitudes, latitude, longitude)
    beyond_fog = np.maximum(metres - 300_000, clear_metres - metres if clear_metres else -np.inf)
    maps = coords.assign(visibility=1000 * np.exp(beyond_fog / 1e6))
    features = json.loads(to_geojson(maps, tmp_path / "fog.geojson").read_text())["features"]
    areas = [shape(feature["geometry"]) for feature in features]
    assert all(area.is_valid and area.exterior.is_ccw for area in areas)
    assert abs(shapely.get_coordinates(areas)[:, 0]).max() <= 180
    sphere = Geod(a=6_371_000, b=6_371_000)
    found = sum(sphere.geometry_area_perimeter(area.segmentize(1))[0] for area in areas)
    assert found == pytest.approx(np.pi * (300_000**2 - clear_metres**2), rel=0.01)


def test_a_projection_that_cf_does_not_name_is_written_and_read(tmp_path):
    import rasterio
    import rioxarray
    from pyresample import create_area_def

    area = create_area_def("web", 3857, area_extent=(0, 0, 2e5, 1e5), shape=(10, 20))
    station = reports(0.5, 1, 500)
    maps = station.sky.cressman(area)
    assert maps.visibility.rio.crs.to_epsg() == 3857
    path = maps.sky.to_geotiff(tmp_path / "fog.tif")
    with rioxarray.open_rasterio(path) as raster:
        again = station.sky.cressman(raster, terrain=raster)
    assert again.visibility.rio.crs.to_epsg() == 3857
    assert_allclose(again.latitude, maps.latitude)
    with rasterio.open(path) as file:
        assert file.crs.to_epsg() == 3857
        assert tuple(file.bounds) == pytest.approx((0, 0, 2e5, 1e5))
