"""The sound files that fuzz.py spoils, and how each kind is read.

A sample is a folder whose ``spoilt/`` holds the one file or cube to spoil and read.
"""

import gzip
import shutil
import struct
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr

import xsky
from xsky.core.catalog import catalog_path

SURFACE = "121.45 31.40 5 1 9999 0 0 **** 0 0 0 9999 9999 9999 9999 8 0.3 45 8.5 9999 9999 1 2\n"
ADTD = "纬度=30.5000  经度=114.2500  强度=-18.5 陡度=-6.0  误差=0.0  定位方式：二站混合\n"
TEXTS = {
    "stations": [
        "station,time,latitude,longitude,visibility_m\n007,2021-04-13 05:00,31.25,121.5,850\n"
        "Zürich,2021-04-14 17:30,47.35,-8.55,9999\nTotal,,,,10849\n",
        "A title\n\nid;date;time;lat;lon;vis\n;;;deg;deg;km\n"
        "a;13.04.2021;5:00;31°15′N;8,55 W;1,5\nb;14.04.2021;1730;31,2;121;>10\n",
        "站号 年 月 日 时 分 纬度 经度 能见度(m)\n"
        "1 2021 4 13 5 0 31 121 50\n2 2021 4 13 6 0 32 121 90\n",
        "id,time,vis (mi)\na,2021年4月13日 下午3:00,1 1/2\n"
        "b,2021年4月13日5时,M1/4\nc,44299.2,10+\n",
        "No errors\nraw_text,station_id,observation_time,latitude,longitude,visibility_statute_mi\n"
        '"A 9999",A,2021-04-13T05:00:00Z,31,121,10+\n"B",B,2021-04-13T05:00:00Z,32,121,0.25\n',
        "#DEBUG\nstation,valid,lon,lat,vsby\nA,2021-04-13 05:00,121,31,0.25\nB,1618290000,1,2,M\n",
        "History file\nCREATEDATE\tSITE\tRVR_1A\tMOR_1A\n2021-04-13 05:00:00\tA\t900\t 650\n",
        f"diamond 1 地面填图\n21 04 13 13 2\n00362 {SURFACE}58362 {SURFACE}",
        "diamond 3 能见度(km)\n2021 4 13 13 -1\n"
        "2 5 9 1 0\n2 120 30 122 32\n1 1\n583 121 31 5 0.8\n",
        "2021/04/13 05:00\nZZAA 130500Z 09003MPS 0600 FG VV002 12/12 Q1018\n\x03\x01\n"
        "SAXX31 XXXX 130500\nMETAR COR ZZAB 130500Z 09003KT 1 1/2SM BR\n  OVC002 M01/M02 A2992=\n",
        "STATION,DATE,LATITUDE,LONGITUDE,VIS,TMP,DEW,GA1\n1,2021-04-13T05:00:00,31,121,"
        '"000400,1,9,9","+0120,1","+0100,1","03,1,+00600,1,06,1"\n',
        "# STN,YYYYMMDD,HH,T,TD,VV\n260,20210413,23,120,100,4\n260,20210413,24,120,100,66\n",
        "time,nr,alt,vis_m\n44299.20833,1,412,850\n44299.25,1,412,900\n",
        "id,date,time,alt,vis_m\na,21.04.99,050000,29.92,850\na,22.04.99,170000,30.01,900\n",
        "Latitude,49.19\nLongitude,-123.18\n# Time zone: UTC+1\n\n"
        "id,year,doy,hhmm,AM/PM,parameter,value,temp_c,RH\n"
        "a,2023,302,0230,AM,visibility_m,240,5,90\na,2023,302,0230,AM,wind,2,5,90\n",
    ],
    "strokes": [
        f"7 2011-08-01 14:10:34.9280387 {ADTD}8 2011-08-01 14:10:34.-004000 {ADTD}",
        "2019/03/02,10:00:01.250000, -7.5000,-64.2500, 13.1,  6\n" * 3,
        '{"time":1551520801250000000,"lat":-7.5,"lon":-64.25,"sig":[{"sta":1}]}\n' * 2,
        "time,lat,lon,mds,mcg\n1551520801250000000,-7.5,-64.25,1,2\n1551520802250,-7,-64,1,2\n",
        "event_time,latitude,longitude,peak_current,chi_sq,cloud,ellipse_semi_major_axis\n"
        "2018-09-25 04:58:55,41.5,-70.1,16,1.2,false,0.4\n2018-09-25 04:58:56,41,-70,-9,1,true,1\n",
        "年,月,日,时,分,秒,毫秒,纬度,经度\n2019,3,2,18,0,1,250,-7.5,295.75\n",
        "0 2022 07 03 14 08 41 250000000 60.1 10.5 -21 0 7 11 1.4 0.4 0.3 0.7 5.2 2.4 0 0 1 0 1\n"
        * 2,
        "2020-05-04 09:00:00.107000  28.1100  -88.2500    14.0 kA\n" * 2,
        "time,ms,lat,NS,lon,EW,pol,amplitude\n2023-06-12 13:30:05,625,32.1,S,118.9,W,-,18500\n",
    ],
    "series": [
        "time,visibility,visibility_lower,visibility_upper,quality_flag,station,time_is_utc\n"
        "2021-04-13 05:00:00,600,300,1200,0,east,True\n2021-04-13 05:10:00,,,,4,east,True\n"
    ],
    "networks": [
        "name,source,latitude,longitude,timezone,camera,start,pattern\n"
        "east,a.avi,32.0,118.8,UTC+8,a.toml,2023-06-12 21:30,\n"
        "west,20230612.avi,31°15′N,118,,,,%Y%m%d\n"
    ],
    "events": [
        "event,time,end_time,azimuth,kind,pulse_count,station,latitude,longitude,time_is_utc\n"
        "0,2023-06-12 13:30:01.2,2023-06-12 13:30:01.4,21.5,channel,2,east,32,118.8,True\n"
        "1,2023-06-12 13:30:05.0,2023-06-12 13:30:05.1,,glow,1,east,32,118.8,True\n"
    ],
}
MICAPS_4 = (
    struct.pack("<4sh154x7i100x", b"mdfs", 1, 2021, 4, 13, 13, 0, 0, 8)
    + struct.pack("<ihhh", 1, 1, 801, 5)
    + struct.pack("<iffhhf", 58362, 121.45, 31.4, 1, 801, 12)
)
DWD = {
    "Metadaten_Geographie.txt": "Stations_id;Geogr.Breite;Geogr.Laenge;von_datum;bis_datum\n"
    "1;50;8;19490101;19991231\n1;53;8;20000101;\n",
    "Metadaten_Parameter.txt": "Stations_ID;Von_Datum;Bis_Datum;Parameter;Zusatz-Info\n"
    "1;19490101;19911101;TT_TU;in MEZ (MD)\n1;19911101;20211231;TT_TU;in UTC\n",
    "produkt.txt": "STATIONS_ID;MESS_DATUM;TT_TU;RF_TU\n1;1985041305;4;90\n1;2021041305;4;90\n",
}
VIDEOS = {"a.avi": "h264", "a.mp4": "h264", "a.mkv": "mpeg4", "a.ts": "h264", "m.avi": "mjpeg"}
FRAMES = (
    np.random.default_rng(0).integers(256, size=(12, 4, 6, 3), dtype="u1").repeat(8, 1).repeat(8, 2)
)
GRID = xsky.Grid(west=116, east=117, south=24, north=25, step=0.1)
TIME, LATER = "2023-07-22 05:00", "2023-07-22 06:00"


def write_samples(folder: Path) -> None:
    """Write every sample, unless that has been done."""
    from PIL import Image

    from xsky.io.results import write_result
    from xsky.io.video.write import write_video
    from xsky.learning import Model
    from xsky.simulate import agri_files

    if folder.exists():
        return

    def new(reader: str, name: str = "") -> Path:
        spoilt = folder / reader / f"{len(list(folder.glob(f'{reader}/*'))):02}" / "spoilt"
        spoilt.mkdir(parents=True)
        return spoilt / name

    for reader, texts in (TEXTS | {"plain rows": TEXTS["stations"]}).items():
        for text in texts:
            new(reader, "a.csv").write_text(text, "gbk" if "diamond" in text else "utf-8")
    new("stations", "a.csv.gz").write_bytes(gzip.compress(TEXTS["stations"][0].encode(), mtime=0))
    table = {"id": ["007", "b"], "time": pd.to_datetime([TIME, LATER]), "vis_m": [850, 12.5]}
    pd.DataFrame(table).to_excel(new("stations", "a.xlsx"), index=False)
    write_result(xsky.open_events(folder / "events/00/spoilt/a.csv"), new("events", "a.nc"))
    series = xsky.open_series(folder / "series/00/spoilt/a.csv")
    for reader in "series", "stations":
        write_result(series, new(reader, "a.nc"))
    new("stations", "a.bufr").write_bytes(bufr_message())
    new("stations", "a.000").write_bytes(MICAPS_4)
    with zipfile.ZipFile(new("stations", "a.zip"), "w") as archive:
        unzipped = new("stations", "dwd")
        unzipped.mkdir()
        for name, text in DWD.items():
            archive.writestr(name, text)
            (unzipped / name).write_text(text)
    offsets = ("group", [0.5, 1.5], {"units": "seconds since 2021-04-13 05:00:00.000"})
    groups = {"group_time_offset": offsets, "group_lat": ("group", [1.0, 2])}
    xr.Dataset(groups | {"group_lon": ("group", [3.0, 4])}).to_netcdf(new("strokes", "a.nc"))
    shutil.copy(catalog_path("layouts", "knmi.toml"), new("layouts", "a.toml"))
    (folder / "layouts/00/a.csv").write_text("STN,YYYYMMDD,HH,T,VV\n260,20210413,5,120,4\n")

    landmark = '\n[[landmarks]]\nname = "mast"\ndistance = 310\nbox = [1, 2, 30, 40]\n'
    for example in sorted(catalog_path("cameras").glob("*.toml")):
        new("cameras", "a.toml").write_text(example.read_text("utf-8") + landmark, "utf-8")
    for name, codec in VIDEOS.items():
        write_video(new("videos", name), FRAMES, codec=codec, options={"g": "5"})
    for suffix in "jpg", "png", "tif", "bmp", "webp":
        Image.fromarray(FRAMES[0]).save(new("videos", f"a.{suffix}"))
    video, camera = folder / "videos/00/spoilt/a.avi", xsky.Camera(name="east", timezone="UTC")
    for name in "a.avi", "20230612.avi":
        shutil.copy(video, folder / "networks/00" / name)
    camera.save(folder / "networks/00/a.toml")

    ds = xsky.open_camera(video, start=TIME, camera=camera)
    for frames, codec in (video, "packets"), (video, "zstd"), (ds.compute(), "packets"):
        cube, options = new("cubes", "a.zarr"), {"start": TIME} if frames is video else {}
        xsky.write_cube(frames, cube, camera=camera, codec=codec, **options)
        shutil.copy(video, cube.parent.parent)
        for lock in cube.parent.glob(".*"):
            lock.unlink()

    model = Model(task="t", method="m", preprocessing={}, scores={}, arrays={"a": np.ones(6)})
    model.save(new("models", "a.safetensors"))
    agri_files.write_level_1(new("agri"), TIME, window := agri_files.window_over(GRID))
    agri_files.write_level_2(new("agri"), TIME, window)
    agri_files.write_era5(new("era5", "a.nc"), GRID, pd.to_datetime([TIME, LATER]))


def bufr_message() -> bytes:
    import eccodes

    handle = eccodes.codes_bufr_new_from_samples("BUFR4")
    eccodes.codes_set(handle, "dataCategory", 0)
    eccodes.codes_set_array(handle, "unexpandedDescriptors", [301011, 301012, 301021, 20001])
    values = {"year": 2021, "month": 4, "day": 13, "hour": 5, "minute": 0, "latitude": 50}
    for key, value in (values | {"longitude": 8, "horizontalVisibility": 400, "pack": 1}).items():
        eccodes.codes_set(handle, key, value)
    return eccodes.codes_get_message(handle)


def read_camera(path: Path, _: bool) -> None:
    camera = xsky.Camera.load(path)
    assert xsky.Camera.from_toml(camera.to_toml()) == camera
    camera.direction(column=[0, 600], row=[0, 500])


def read_network(path: Path, _: bool) -> None:
    if not any(mark in path.read_bytes() for mark in (b"/", b"~", b"..")):  # stay in this folder
        xsky.open_network(shutil.copy(path, path.parent.parent))


def read_cube(path: Path, exact: bool) -> None:
    """Read a cube and append to it. Damage that a checksum can see must never give wrong frames."""
    video, twin = path.parent.parent / "a.avi", path.parent.parent / "twin.zarr"
    ds = xsky.open_camera(path, period=(TIME, LATER)).load()
    if exact:
        truth = xsky.open_camera(video, start=TIME, timezone="UTC")
        for name in "image", "time", "time_is_utc", "source", "source_frame", "x", "y", "band":
            assert np.array_equal(ds[name], truth[name]), f"wrong {name}"
    xsky.write_cube(video, shutil.copytree(path, twin), start=LATER, timezone="UTC")


def read_as_plain_rows(path: Path, _: bool) -> None:
    """Check that the splitter for large tables agrees with the one for small tables."""
    expected = xsky.open_stations(path, timezone="UTC")
    with mock.patch("xsky.io.tables.splitting._MIN_PLAIN_BYTES", 0):
        xr.testing.assert_equal(xsky.open_stations(path, timezone="UTC"), expected)


READERS = {
    "plain rows": read_as_plain_rows,
    "stations": lambda path, _: xsky.open_stations(path, timezone="Europe/Berlin"),
    "strokes": lambda path, _: xsky.open_strokes(path, timezone="Europe/Berlin"),
    "series": lambda path, _: xsky.open_series(path),
    "layouts": lambda path, _: xsky.open_stations(path.parent.parent / "a.csv", layout=path),
    "cameras": read_camera,
    "networks": read_network,
    "cubes": read_cube,
    "videos": lambda path, _: xsky.open_camera(path).load(),
    "events": lambda path, _: xsky.open_events(path),
    "models": lambda path, _: xsky.load_model(path),
    "agri": lambda path, _: xsky.open_agri(path, grid=GRID).load(),
    "era5": lambda path, _: xsky.open_era5(path).load(),
}
