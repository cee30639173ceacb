"""Saying what a table holds, and what a guess must account for."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from xsky import FileError, XskyError, XskyWarning, open_stations, open_strokes
from xsky.core.clock import to_utc_in_order
from xsky.core.units import to_units
from xsky.io.tables import splitting, texts
from xsky.io.tables.plain_rows import split_plain_rows

T, LATER = "2021-04-13 05:00", "2021-04-13 05:10"


@pytest.fixture
def file(tmp_path):
    def write(text, name="a.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def test_columns_and_units_describe_any_table(file):
    text = f"qui,quand,y,x,z,vv,tt,rosée\nA,{T},45,5,210,0.8,50,41\n"
    roles = ["station", "time", "latitude", "longitude", "altitude", "visibility"]
    roles += ["air_temperature", "dew_point_temperature"]
    columns = dict(zip(roles, text.partition("\n")[0].split(","), strict=True))
    units = {"visibility": "km", "air_temperature": "degF", "dew_point_temperature": "degF"}
    ds = open_stations(file(text), columns=columns, units=units)
    assert_allclose([ds[role].item() for role in roles[2:]], [45, 5, 210, 800, 283.15, 278.15])
    assert "visibility from 'vv' in km" in ds.read_as
    frame = pd.read_csv(file(text), parse_dates=["quand"], index_col="quand")
    xr.testing.assert_equal(open_stations(frame, columns=columns, units=units), ds)
    with pytest.raises(FileError, match="does not state a unit of air_temperature"):
        open_stations(frame, columns=columns, units="km")
    with pytest.raises(XskyError, match="role first"):
        open_stations(frame, columns={"vv": "visibility"})


def test_a_layout_of_the_users_own(file, tmp_path, monkeypatch):
    layout = (
        'title = "Our logger"\nrecognise = [["unit", "stamp", "range"]]\ntimezone = "UTC+1"\n'
        'time_format = "%d%m%y %H%M"\n[columns]\nstation = "unit"\ntime = "stamp"\n'
        'visibility = "range"\n[units]\nrange = "dam"\n[missing]\nrange = [0]\n'
    )
    table = file("unit,stamp,range\nA,010221 0600,85\nB,010221 0600,0\n")
    with pytest.warns(XskyWarning, match="1 with no value"):
        ds = open_stations(table, layout=file(layout, "logger.toml"))
    assert (ds.visibility, ds.time) == (850, np.datetime64("2021-02-01T05:00"))
    monkeypatch.setenv("XSKY_LAYOUTS", str(tmp_path))
    with pytest.warns(XskyWarning):
        assert open_stations(table).read_as.startswith("Our logger")
    with pytest.raises(FileError, match=r"bad\.toml: it is not a layout"):
        open_stations(table, layout=file("colums = 1", "bad.toml"))


UNDERSTOOD = [
    ("date,hhmm,vis_m\n2021-04-13,17:00,5", "time", "2021-04-13T17:00"),
    ("date,LST,vis_m\n2021-04-13,1700,5", "time", "2021-04-13T17:00"),
    ("date,time,AM/PM,vis_m\n2021-04-13,06:00,PM,5", "time", "2021-04-13T18:00"),
    ("date,time,half,vis_m\n2021-04-13,12:30,AM,5", "time", "2021-04-13T00:30"),
    (f"Time (UTC+5.5),vis_m\n{T},5", "time", "2021-04-12T23:30"),
    (f"time,timezone,vis_m\n{T},Asia/Tokyo,5", "time", "2021-04-12T20:00"),
    (f"# Time zone: Asia/Tokyo\ntime,vis_m\n{T},5", "time", "2021-04-12T20:00"),
    ("time,vis_m\n2021-04-13 24:00:00,5", "time", "2021-04-14T00:00"),
    ("year,doy,hhmm,vis_m\n2021,103,0510,5", "time", "2021-04-13T05:10"),
    ("YYYY,MM,DD,HH,MI,vis_m\n2021,4,13,5,10,5", "time", "2021-04-13T05:10"),
    ("date,hour,mins,vis_m\n2021-04-13,5,10,5", "time", "2021-04-13T05:10"),
    (f"time,offset,vis_m\n{T},+08:00,5", "time", "2021-04-12T21:00"),
    ("time,vis_m\n13 Apr 2021 05:00 GMT+8,5", "time", "2021-04-12T21:00"),
    (f"time (+08:00),vis_m\n{T},5", "time", "2021-04-12T21:00"),
    (f"time (Europe/Berlin),vis_m\n{T},5", "time", "2021-04-13T03:00"),
    (f"All times are UTC+8\ntime,vis_m\n{T},5", "time", "2021-04-12T21:00"),
    (f"DateUTC,vis_m\n{T},5", "time_is_utc", True),
    ("date_local,time_utc,time_local,vis_m\n2021-04-13,21:00,05:00,5", "time", T),
    ("date,hour,Minuten,s,vis_m\n2021-04-13,5,10,7,5", "time", "2021-04-13T05:10:07"),
    ("epoch,vis_m\n1618290000,5", "time", T),
    (f"time,latS,longitudeWest,vis_m\n{T},33.9,70.6,5", "latitude", -33.9),
    (f"time,latS,longitudeWest,vis_m\n{T},33.9,70.6,5", "longitude", -70.6),
    (f"time,vis_m,vis_qualifier\n{T},2000,>", "censored", 1),
    (f"station_elevation,time,vis_m\n12,{T},5", "altitude", 12),
    (f"time,weather,vis_m\n{T},fog,5\n{LATER},mist,1500", "visibility", 5),
    (f"time,vis,unit\n{T},5,km", "visibility", 5000),
    ("time,vis_m\n4/13/21 5:10,5", "time", "2021-04-13T05:10"),
    ("time,vis_m\n13-Apr-21 5:10,5", "time", "2021-04-13T05:10"),
    (f"time,lat,NS,lon,EW,vis_m\n{T},33.9,S,70.6,W,5", "latitude", -33.9),
    (f"time,lat (degN),lon (degW),vis_m\n{T},40.1,105.2,5", "longitude", -105.2),
    (f"time,lat,lon,wind_dir,vis_m\n{T},40.1,105.2,W,5", "longitude", 105.2),
    (f"Latitude,49.19\nLongitude,-123.18\n\ntime,vis_m\n{T},5", "longitude", -123.18),
    (f"time,vis (mi)\n{T},0.25V", "visibility", 402.336),
    (f"time,vis (mi)\n{T},6.21", "visibility", 10_000),
    (f"time,vis (km)\n{T},less than 0.1", "censored", -1),
    (f"time,parameter,value\n{T},visibility_m,240\n{T},wind,2", "visibility", 240),
    ("time,vis_m\n21.04.99 05:00,5", "time", "1999-04-21T05:00"),
    ("time,vis_m\n44299.20833,5", "time", T),
    ("date,hour,vis_m\n44299,5,5", "time", T),
    ("date,time,vis_m\n2021-04-13,50000,5\n2021-04-13,170000,6", "time", T),
    (f"time,alt,vis_m\n{T},412,5", "altitude", 412),
    (f"no,time,temp,vis_m\n1,{T},4,5\n2,{LATER},4,6\n3,2021-04-13 06:00,5,6", "visibility", 5),
    (f"time,vis_m,temp_c,RH\n{T},5,20,50", "dew_point_temperature", 282.4),
]


@pytest.mark.parametrize(("text", "name", "expected"), UNDERSTOOD)
def test_what_a_guess_understands(file, text, name, expected):
    found = open_stations(file(text))[name].values[0]
    if name == "time":
        assert found == np.datetime64(expected)
    else:
        assert_allclose(found, expected, rtol=1e-4)


UNCLEAR = {
    '{"time": "godz"}': "date,godz,vis_m\n2021-04-13,5,500",
    '{"ignore": "ano"}': "ano,mes,dia,vis_m\n2021,4,13,500",
    '{"station": "nr"}': f"nr,time,vis_m\n1,{T},500\n2,{T},500",
    '{"station": "kod"}': f"kod,time,vis_m\n1,{T},200\n2,{T},900\n3,{T},5000",
    '{"station": "ort"}': f"time,ort,vis_m\n{T},Aue,200\n{LATER},Hof,900",
    '{"station": "wmonr"}': f"time,wmonr,vis_m\n{T},7,200\n{LATER},3,900",
    '{"station": "quelle"}': f"time,vis_m,quelle\n{T},200,58362\n{LATER},900,58367",
    '{"station": "k"}': f"time,k,vis_m\n{T},1,200\n{LATER},2,900\n2021-04-13 05:20,1,300",
    '{"altitude": "alt"}': f"id,time,alt,vis_m\na,{T},29.92,500\nb,{T},30.01,500",
    '{"second_of_day": "time"}': "date,time,vis_m\n2021-04-13,45005,500",
    '{"date": "HEADING", "second_of_day": "time"}': "time,vis_m\n45005,500",
    '{"time": "ts"}': "ts,vis_m\n1618290000,500",
    '{"time": "uur"}': "date,vis_m,uur\n2021-04-13,500,5",
    '{"time": "time_utc"}': "date,time_local,time_utc,vis_m\n2021-04-13,05:00,21:00,500",
    '{"latitude": "lat (rad)"}': "lat (rad),lon (rad),vis_m\n0.5,2.1,500",
    '{"ignore": "min"}': "lat,min,lon,min,vis_m\n31,24,121,30,500",
    '{"ignore": "y"}': "x,y,vis_m\n121,31,500",
    '{"time": "klokke"}': "date,klokke,vis_m\n2021-04-13,17:00,500",
    '{"north_south": "side"}': "lat,side,lon,vis_m\n33,S,70,500",
    '{"ignore": "lat_min"}': "lat,lat_min,lon,vis_m\n33,30,70,500",
    '{"station": "HEADING"}': f"time,vis_m\n{T},200\n{T},900",
    '{"ignore": "element"}': f"time,element,value\n{T},wind,3\n{T},rain,4",
}


@pytest.mark.parametrize("remedy", UNCLEAR)
def test_what_a_guess_cannot_account_for_shows_the_columns_to_pass(file, remedy):
    with pytest.raises(FileError) as caught:
        open_stations(file(UNCLEAR[remedy]))
    assert f"columns={remedy}" in caught.value.remedy


REFUSED = {
    "does not state its unit": f"time,Visibility x10 m\n{T},5",
    "is headed as visibility": f"time,visibility_vertical_m\n{T},5",
    "counts from a start": "date,time (min),vis_m\n2021-04-13,10,5",
    "count of days": "date,vis_m\n21103,5",
    "'%d.%m.%y %H:%M' or time_format='%y.%m.%d %H:%M'": "time,vis_m\n21.04.13 05:00,5",
    "'%m/%d/%Y %I:%M:%S %p'": "time,vis_m\n01/02/2021 5:00:00 PM,5",
    "could be Unix time": "time,vis_m\n1804130500,5\n1804130600,5",
    "further down as 'B'": f"Station: A\ntime,vis_m\n{T},5\nStation: B\ntime,vis_m\n{LATER},6",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_table_that_would_be_misread_is_refused(file, cause):
    with pytest.raises(FileError, match=cause):
        open_stations(file(REFUSED[cause]))


@pytest.mark.parametrize(
    ("headings", "rows", "cause"),
    [
        ("time,current,flag", [f"{T}:05,25,N"], "may give the sign"),
        ("time,current", [f"{T}:05,-{150 + n}" for n in range(10)], "show a known unit"),
        ("time,current (hA)", [f"{T}:05,-25"], "show a known unit"),
        ("time,semimajoraxis", [f"{T}:05,400"], "does not state its unit"),
        ("date,when", ["2021-04-13,48605.25"], "no time of day"),
    ],
)
def test_strokes_that_would_be_misread_are_refused(file, headings, rows, cause):
    with pytest.raises(FileError, match=cause):
        open_strokes(file("\n".join([f"{headings},lat,lon", *(f"{row},32,118" for row in rows)])))


def test_an_id_that_counts_rows_is_no_station(file):
    rows = [f"{n},2021-04-13 {n:02}:00,500" for n in range(12)]
    assert set(open_stations(file("\n".join(["id,time,vis_m", *rows]))).station.values) == {
        "unnamed"
    }


def test_an_alt_that_changes_at_one_station_is_an_altimeter_setting(file):
    ds = open_stations(file(f"id,time,alt,vis_m\na,{T},1013,500\na,{LATER},1012,600"))
    assert "altitude" not in ds.coords
    assert "not read: the columns 'alt'" in ds.read_as


def test_a_report_takes_the_values_that_only_its_repeat_has(file):
    files = [file(f"id,time,vis_m\na,{T},500"), file(f"id,time,vis_m,td (K)\na,{T},,280", "b.csv")]
    with pytest.warns(XskyWarning, match="1 that repeat"):
        ds = open_stations(files).squeeze()
    assert (ds.visibility, ds.dew_point_temperature) == (500, 280)


def test_rows_with_and_without_a_zone_are_refused_in_any_block(file, monkeypatch):
    monkeypatch.setattr(texts, "BLOCK_BYTES", 10)
    with pytest.raises(FileError, match="only some of its rows have a time zone"):
        open_stations(file(f"time,vis_m\n{T}Z,5\n{T}:30Z,5\n{LATER}:00.000000,6\n"))


@pytest.mark.parametrize("seed", range(20))
def test_plain_rows_are_split_as_python_splits_them(seed):
    rng = np.random.default_rng(seed)
    columns = []
    for longest in rng.choice([0, 1, 4, 8, 9, 16, 32, 40], rng.integers(1, 5)):
        cells = ["".join(rng.choice(list("a1 é"), rng.integers(longest + 1))) for _ in range(5)]
        columns.append(rng.choice(cells, 60)[np.arange(60) // rng.choice([1, 7])].tolist())
    text = "".join(";".join(row) + "\n" for row in zip(*columns, strict=True)).encode()
    split = split_plain_rows(text, ";", len(columns))
    assert [cells.to_pylist() for cells in split] == [[c or None for c in row] for row in columns]
    assert split_plain_rows(text + b";;;;\n", ";", len(columns)) is None


def test_plain_rows_whose_cells_seldom_repeat():
    cells = [f"{number:x}" if number % 1000 else None for number in range(70_000)] * 2
    text = "".join(f"{cell or ''},a\n" for cell in cells).encode()
    assert split_plain_rows(text, ",", 2)[0].to_pylist() == cells


def test_an_abbreviation_in_a_heading_checks_the_zone(file):
    table = file(f"time (CET),vis_m\n{T},5")
    assert not open_stations(table).time_is_utc
    assert open_stations(table, timezone="UTC+1").time == np.datetime64("2021-04-13T04:00")
    with pytest.warns(XskyWarning, match=r"keeps CET all year, give timezone='UTC\+1'"):
        open_stations(table, timezone="Europe/Berlin")
    with pytest.raises(FileError, match="says CET"):
        open_stations(table, timezone="Asia/Shanghai")


def test_the_remedy_works(file):
    ds = open_stations(file(UNCLEAR['{"station": "kod"}']), columns={"station": "kod"})
    assert ds.station.values.tolist() == ["1", "2", "3"]
    ds = open_stations(file(UNCLEAR['{"time": "klokke"}']), columns={"time": "klokke"})
    assert ds.time == np.datetime64("2021-04-13T17:00")
    ds = open_stations(file("time,vis_m\n01/02/2021 05:00,5"), time_format="%d/%m/%Y %H:%M")
    assert ds.time == np.datetime64("2021-02-01T05:00")
    table = file(UNCLEAR['{"second_of_day": "time"}'])
    for role, clock in ("second_of_day", "12:30:05"), ("time", "04:50:05"):
        ds = open_stations(table, columns={role: "time"})
        assert ds.time == np.datetime64(f"2021-04-13T{clock}")
    for cell, time_format in ("44299", "spreadsheet"), ("21103", "%y%j"), ("21.04.13", "%y.%m.%d"):
        ds = open_stations(file(f"time,vis_m\n{cell},5"), time_format=time_format)
        assert ds.time == np.datetime64("2021-04-13")
    for time_format, year in ("%y%m%d%H%M", 2018), ("%s", 2027):
        ds = open_stations(file(REFUSED["could be Unix time"]), time_format=time_format)
        assert (ds.time.dt.year == year).all()


@pytest.mark.parametrize(
    ("headings", "cells", "time", "current"),
    [
        ("time,milliseconds,current", "2023-06-12 13:30:05,625,-18.5", "05.625", -18.5),
        ("time,second,current", "2023-06-12 13:30:05.625,5,-18500", "05.625", -18.5),
        ("time,ms,us,current_a", "2023-06-12 13:30:05,625,7,900", "05.625007", 0.9),
        ("time,polarity,amplitude", "45089.56256510417,-,18.5", "05.625", -18.5),
        ("time,Strom [A]", "2023-06-12 13:30:05,-18500", "05", -18.5),
        ("time,type,amplitude", "2023-06-12 13:30:05,-CG,18.5", "05", -18.5),
        ("date,time,type,current", "20230612,133005.25,负地闪,25", "05.25", -25),
        ("time,type,I (kA)", "2023-06-12 13:30:05,CGN,25", "05", -25),
        ("time,current,unit", "2023-06-12 13:30:05,-250,A", "05", -0.25),
        ("time,current", "2023-06-12 13:30:05,-999", "05", np.nan),
        ("date,hours,minutes,seconds,current", "2023-06-12,13,30,5.5,7", "05.5", 7),
    ],
)
def test_the_time_sign_and_unit_of_a_stroke(file, headings, cells, time, current):
    stroke = open_strokes(file(f"lat,lon,{headings}\n32,118,{cells}")).squeeze()
    assert stroke.time == np.datetime64(f"2023-06-12T13:30:{time}")
    assert_allclose(stroke.peak_current, current)


def test_reports_with_humidity_stay_and_can_be_sliced_by_time(file):
    rows = ["b,2021-04-14 05:00,,3", "a,2021-04-13 05:00,500,", "a,2021-04-15 05:00,900,4"]
    ds = open_stations(file("\n".join(["id,time,vis_m,dew point (°C)", *rows])))
    assert_array_equal(ds.sel(time=slice("2021-04-13", "2021-04-14")).visibility, [500, np.nan])
    assert ds.sel(time="2021-04-14").station == "b"
    assert "time" in ds.to_dataframe()


def test_the_repeated_hour_is_resolved_from_the_order_or_left_out(file):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = [f"{name},2023-10-29 {at},{100 + n}" for n, at in enumerate(clocks) for name in "ab"]
    expected = pd.date_range("2023-10-28 23:30", periods=6, freq="30min").repeat(2)
    for order in rows, rows[::-1]:
        ds = open_stations(file("\n".join(["id,time,vis_m", *order])), timezone="Europe/Berlin")
        assert_array_equal(
            [ds.time == expected, ds.visibility == np.repeat(range(100, 106), 2)], True
        )
    with pytest.warns(XskyWarning, match="2 at a time that a daylight-saving change.*line 4"):
        open_stations(file("\n".join(["id,time,vis_m", *rows[:4]])), timezone="Europe/Berlin")
    assert np.isnat(to_utc_in_order(["2023-03-26 02:30"], "Europe/Berlin")).all()


@pytest.mark.parametrize("step", [1, -1])
def test_the_repeated_hour_may_cross_blocks_and_stations_need_no_name(file, monkeypatch, step):
    utc = pd.date_range("2023-10-28 23:00", periods=24, freq="10min", tz="UTC")
    clocks = utc.tz_convert("Europe/Berlin").strftime("%F %R")
    rows = [f"{at},{north},8,{100 + n}" for n, at in enumerate(clocks) for north in (50, 51)]
    monkeypatch.setattr(texts, "BLOCK_BYTES", 150)
    table = file("\n".join(["time,lat,lon,vis_m", *rows[::step]]))
    ds = open_stations(table, timezone="Europe/Berlin")
    assert_array_equal(ds.time, utc.tz_localize(None).repeat(2))
    assert_array_equal(ds.visibility, np.repeat(range(100, 124), 2))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_the_size_of_a_block_changes_nothing(tmp_path, monkeypatch, encoding):
    """Only the last rows show the encoding, the order of day and month, and the decimal mark."""
    rows = [f'"s;{n}";{1 + n // 40:02}/04/2021 05:00;{n + 1},250\r\n' for n in range(480)]
    rows += ["\r\n", "上海宝山气象站;13/04/2021 05:00;0,5\r\n", "上海浦东气象站;13/04/2021 05:00;x"]
    path = tmp_path / "a.csv"
    path.write_bytes("".join(["id;time;vis_m\r\n", *rows]).encode(encoding))
    with pytest.warns(XskyWarning, match="line 484"):
        whole = open_stations(path)
    monkeypatch.setattr(texts, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(splitting, "_MIN_PLAIN_BYTES", 0)
    with pytest.warns(XskyWarning, match="line 484"):
        xr.testing.assert_identical(open_stations(path), whole)
    assert (whole.visibility[0], whole.station[-1]) == (1.25, "上海宝山气象站")
    day = open_stations(path, period="2021-04-02")
    xr.testing.assert_equal(day, whole.sel(time="2021-04-02"))


def test_blocks_of_plain_rows_give_the_same_reports(file, monkeypatch):
    times = pd.date_range("2023-10-28 22:00", periods=60, freq="7min")
    rows = [f"{at},007,{50 + n / 8},8.250,{100 + n}" for n, at in enumerate(times)]
    header, at = "time,id,lat,lon,vis_m", "2023-10-29 09:00"
    rows[15:15] = [f"{at},a,1,1,-5", ",,,,"]
    rows[25:25] = [header, f"{at},b,1,1,M"]
    rows[50:50] = [f"{at},c,1 S,1,>2000"]
    table = file("\n".join([header, *rows]))
    with pytest.warns(XskyWarning, match="'-5' in column 'vis_m' on line 17"):
        whole = open_stations(table, timezone="Europe/Berlin")
    monkeypatch.setattr(texts, "BLOCK_BYTES", 200)
    monkeypatch.setattr(splitting, "_MIN_PLAIN_BYTES", 0)
    with pytest.warns(XskyWarning, match="'-5' in column 'vis_m' on line 17"):
        xr.testing.assert_equal(open_stations(table, timezone="Europe/Berlin"), whole)


@pytest.mark.parametrize(
    ("start", "cause"),
    [(b"GRIB\0\0\0\2", "GRIB"), (b"%PDF-1.4", "PDF"), (b"<!DOCTYPE html>", "a web page")],
)
def test_another_kind_of_file_is_called_by_its_name(tmp_path, start, cause):
    (tmp_path / "a.csv").write_bytes(start + bytes(range(256)))
    for read in open_stations, open_strokes:
        with pytest.raises(FileError, match=f"it is {cause}, and not a text table"):
            read(tmp_path / "a.csv")


def test_units_are_converted_lazily_or_refused():
    data = xr.DataArray([12.0], dims="x", name="t", attrs={"units": "°C"}).chunk()
    kelvin = to_units(data, "K")
    assert (kelvin.chunks, kelvin.units, kelvin.values) == (((1,),), "K", 285.15)
    assert to_units(data.assign_attrs(units="mb"), "Pa") == 1200
    with pytest.raises(XskyError, match="'t' is in '°C', which cannot be converted to 'm'"):
        to_units(data, "m")
