"""The formats that weather services publish: made-up samples, and real files read another way."""

import re
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xsky
from xsky import FileError, open_series, open_stations, open_strokes
from xsky.core.cf import describe
from xsky.io.results import write_result

pytestmark = pytest.mark.filterwarnings("ignore::xsky.XskyWarning")

FIVE = np.datetime64("2021-04-13T05:00")
SAMPLES = {
    "NOAA ISD": 'STATION,DATE,VIS,TMP,DEW\n1,2021-04-13T05:00:00,"000400,1,9,9",'
    '"+0120,1","+0100,1"\n'
    '1,2021-04-13T06:00:00,"000050,3,9,9","+9999,9","+9999,9"',
    "Meteo-France": "numer_sta;date;t;td;vv;\n07005;20210413050000;285.15;283.15;400;",
    "KNMI": "# STN,YYYYMMDD,   HH,    T,   TD,   VV\n\n  260,20210413,    5,  120,  100,    4",
    "DWD": "STATIONS_ID;MESS_DATUM;V_VV;TT;TD;eor\n  1;2021041305;  400; 12.0; 10.0;eor",
    "Met Office": "title,G,obs\ndata\nob_time,id_type,src_id,visibility,air_temperature,dewpoint\n"
    "2021-04-13 05:00:00,WMO,708,40,12,10\nend data",
    "NDBC": "#YY MM DD hh mm WSPD ATMP DEWP VIS\n#yr mo dy hr mn m/s degC degC nmi\n"
    "2021 04 13 05 00 4.0 12.0 10.0 0.216",
    "GEMPAK": "STN,YYMMDD/HHMM,VSBY,TMPC,DWPC\nXYZ,210413/0500,0.2485,12,10",
    "Environment Canada": "Climate ID,Date/Time (LST),Year,Month,Day,Time (LST),Temp (°C),"
    "Dew Point Temp (°C),Visibility (km),Visibility Flag\n"
    "1,2021-04-12 21:00,2021,4,12,21:00,12,10,0.4,",
    "METAR": "2021/04/13 05:00\nZZAA 130500Z 09003MPS 0400 FG VV002 12/10 Q1018 TEMPO 3000",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_one_report_in_each_format(tmp_path, name):
    (tmp_path / "a.txt").write_text(SAMPLES[name], "utf-8")
    ds = open_stations(tmp_path / "a.txt", timezone="America/Vancouver").squeeze("report")
    assert ds.read_as.startswith(name)
    assert ds.time == FIVE
    values = [ds.visibility, ds.air_temperature, ds.dew_point_temperature]
    assert_allclose(values, [400, 285.15, 283.15], atol=0.1)


def test_metar_bulletins(tmp_path):
    lines = [
        "\x01",
        "SAXX31 XXXX 010000",
        "METAR ZZAA 312350Z 00000KT M1/4SM FG",
        "      VV001 M01/M01 A2992=",
        "ZZAB 010000Z AUTO 00000KT //// 05/04 Q1018= ZZAC 010000Z 00000KT CAVOK 05/04 Q1018=",
        "ZZAD 010000Z 00000KT 0100 FG 05/04 Q1018=",
        "METAR COR ZZAD 010000Z 00000KT 1000 BR 05/04 Q1018=",
        "TAF ZZAE 010000Z 0100/0124 00000KT 0200 FG=",
        "ZZAF NIL=",
    ]
    for name in "2021010100.wmo", "latest.wmo":
        (tmp_path / name).write_bytes("\r\r\n".join(lines).encode())
    ds = open_stations(tmp_path / "2021010100.wmo")
    assert ds.station.values.tolist() == ["ZZAA", "ZZAB", "ZZAC", "ZZAD"]
    assert_allclose(ds.visibility, [402.336, np.nan, 10_000, 1000])
    assert_array_equal(ds.censored, [-1, 0, 1, 0])
    assert_allclose(ds.cloud_base_height[0], 30.48)
    assert ds.time[0] == np.datetime64("2020-12-31T23:50")
    with pytest.raises(FileError, match="period='2020-01'"):
        open_stations(tmp_path / "latest.wmo")
    assert open_stations(tmp_path / "latest.wmo", period="2021-01").sizes["report"] == 4


@pytest.mark.parametrize("compressed", [0, 1])
def test_bufr_with_several_stations_in_a_message(tmp_path, compressed):
    import eccodes

    handle = eccodes.codes_bufr_new_from_samples("BUFR4")
    for key, value in ("dataCategory", 0), ("numberOfSubsets", 2), ("compressedData", compressed):
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_array(
        handle, "unexpandedDescriptors", [301001, 301011, 301012, 301021, 20001]
    )
    values = {"blockNumber": [3, 10], "stationNumber": [5, 578], "latitude": [50.5, 51.5]}
    values |= {"longitude": [8.0, 9.0], "horizontalVisibility": [400.0, 30000.0]}
    for key, value in {"year": 2021, "month": 4, "day": 13, "hour": 5, "minute": 0}.items():
        values[key] = [value, value]
    for key, pair in values.items():
        eccodes.codes_set_array(handle, key, pair)
    eccodes.codes_set(handle, "pack", 1)
    message = eccodes.codes_get_message(handle)
    (tmp_path / "a").write_bytes(b"ISMD01 EDZW 130500\r\r\n" + message)
    ds = open_stations(tmp_path / "a")
    assert ds.station.values.tolist() == ["03005", "10578"]
    assert_array_equal([ds.visibility, ds.latitude], [[400, 30000], [50.5, 51.5]])
    assert (ds.time == FIVE).all()
    with pytest.raises(FileError, match="it is BUFR"):
        open_strokes(tmp_path / "a")
    (tmp_path / "a").write_bytes(message[:-9])
    with pytest.raises(FileError, match="cut short"):
        open_stations(tmp_path / "a")


def test_micaps_4(tmp_path):
    head = struct.pack(
        "<4sh100sf50s7ih98s", b"mdfs", 1, b"", 0, b"", 2021, 4, 13, 13, 0, 0, 8, 0, b""
    )
    body = struct.pack("<ih4h", 1, 2, 1207, 5, 601, 5)
    body += struct.pack("<iffhhfhbhf", 58362, 121.45, 31.4, 3, 1207, 0.3, 1208, 0, 601, 12)
    (tmp_path / "a.000").write_bytes(head + body)
    ds = open_stations(tmp_path / "a.000", units="km").squeeze()
    assert (ds.station, ds.time, ds.latitude, ds.visibility) == ("58362", FIVE, 31.4, 300)
    assert ds.air_temperature == 285.15


DWD_PLACES = """Stations_id;Stationshoehe;Geogr.Breite;Geogr.Laenge;von_datum;bis_datum;Stationsname
     1;    9.00; 50.0000;  8.0000;19490101;19991231;Südfeld
     1;    4.00; 53.0000;  8.8000;20000101;        ;Südfeld
"""
DWD_PARAMETERS = """Stations_ID;Von_Datum;Bis_Datum;Stationsname;Parameter;Parameterbeschreibung;\
Einheit;Datenquelle (Strukturversion=SV);Zusatz-Info;Besonderheiten;Literaturhinweis;eor;
1;19490101;19791231;Südfeld;TT_TU;Lufttemperatur;°C;Streifen;Stundenwerte in MEZ;;;eor;
1;19800101;19911101;Südfeld;TT_TU;Lufttemperatur;°C;Archiv;Stundenwerte in MEZ (MD);;;eor;
1;19911101;20211231;Südfeld;TT_TU;Lufttemperatur;°C;SYNOP;Stundenwerte in UTC;;;eor;
1;19490101;20211231;Südfeld;V_VV;Sichtweite;m;Meldungen der Station;Stundenwerte in UTC;;;eor;
Legende: FT  = Folgetag; GZ = Gesetzliche Zeit
"""


def dwd_zip(folder, headings, *stamps):
    rows = [f"STATIONS_ID;MESS_DATUM;{headings};eor", *(f"  1;{at}; 12; 40;eor" for at in stamps)]
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("Metadaten_Geographie_00001.txt", DWD_PLACES.encode("latin-1"))
        archive.writestr("Metadaten_Parameter_00001.txt", DWD_PARAMETERS.encode("latin-1"))
        archive.writestr("Metadaten_Parameter_00001.html", "<html>Stations_ID</html>")
        archive.writestr("produkt_00001.txt", "\r\n".join(rows))
        archive.extractall(folder / "unzipped")
    return folder / "a.zip"


def hours(ds):
    return ds.time.dt.strftime("%y%m%d%H").values.tolist()


def test_dwd_reports_are_where_the_station_stood_on_their_day(tmp_path):
    ds = open_stations(dwd_zip(tmp_path, "QN_8;V_VV", 1970010105, 2021041305))
    assert hours(ds) == ["70010105", "21041305"]
    assert_array_equal([ds.latitude, ds.longitude, ds.altitude], [[50, 53], [8, 8.8], [9, 4]])
    xr.testing.assert_equal(open_stations(tmp_path / "unzipped"), ds)


def test_old_dwd_records_are_converted_to_utc_or_refused(tmp_path):
    file = dwd_zip(tmp_path, "TT_TU;RF_TU", 1970010105, 1985010105, 1991110100, 1991110105)
    with pytest.raises(FileError, match=r"1970-01-01 may be in UTC or in UTC\+1.*timezone="):
        open_stations(file)
    later = ["85010104", "91103123", "91110105"]
    assert hours(open_stations(file, period=("1980", None))) == later
    assert hours(open_stations(file, timezone="UTC+1")) == ["70010104", *later]
    assert hours(open_stations(file, timezone="UTC")) == ["70010105", *later]
    with pytest.raises(FileError, match="to 1991-11-01 may be in UTC"):
        open_stations(tmp_path / "unzipped/produkt_00001.txt")
    ten_minutes = dwd_zip(tmp_path, "TT_10;RF_10", 199901010500, 200001010500)
    assert hours(open_stations(ten_minutes)) == ["99010104", "00010105"]


def test_isd_keeps_the_humidity_of_a_row_with_no_visibility(tmp_path):
    later = '\n1,2021-04-13T07:00:00,"999999,9,9,9","+0120,1","+0110,1"'
    (tmp_path / "a.csv").write_text(SAMPLES["NOAA ISD"] + later)
    ds = open_stations(tmp_path / "a.csv")
    assert_allclose([ds.visibility, ds.dew_point_temperature], [[400, np.nan], [283.15, 284.15]])
    ds = open_stations(tmp_path / "a.csv", units="m")
    assert_allclose([ds.visibility, ds.dew_point_temperature], [[400], [283.15]])


@pytest.mark.parametrize("suffix", [".csv", ".nc", ".zarr"])
def test_a_saved_series_opens_again_and_keeps_its_interval(tmp_path, suffix):
    values = {"visibility": [600, np.nan], "visibility_lower": [300, np.nan]}
    values["visibility_upper"] = [1200, np.nan]
    series = xr.Dataset(
        {name: ("time", np.float32(pair), {"units": "m"}) for name, pair in values.items()},
        {"time": pd.date_range(FIVE, periods=2, freq="h", unit="ns")},
    )
    series["quality_flag"] = ("time", np.int16([0, 4]))
    series = series.assign_coords(station="=east", latitude=31.0, longitude=121.0)
    series = series.assign_coords(time_is_utc=("time", [True, True]))
    write_result(series, tmp_path / f"a{suffix}")
    xr.testing.assert_equal(open_series(tmp_path / f"a{suffix}"), series)
    (tmp_path / "meter.csv").write_text("id,time_utc,lat,lon,vv\nm,2021-04-13 06:00,31,122,0.9")
    reports = open_stations(
        [tmp_path / f"a{suffix}", tmp_path / "meter.csv"], columns={"visibility": "vv"}, units="km"
    )
    assert reports.station.values.tolist() == ["=east", "m"]
    assert_array_equal([reports.is_camera, reports.visibility_upper], [[1, 0], [1200, np.nan]])
    assert_allclose(xsky.combine_reports(reports).weight, [0.2614, 1], atol=1e-4)


def test_a_result_has_a_format_version_and_a_later_one_is_refused(tmp_path):
    series = xr.Dataset({"visibility": ("time", [600.0])}, {"time": [pd.Timestamp(FIVE)]})
    series = describe(series, title="Visibility", call="test()", kind="series")
    assert series.attrs["format_version"] == 1
    series.assign_attrs(format_version=2).to_netcdf(tmp_path / "later.nc")
    with pytest.raises(xsky.FileError, match=r"later\.nc.*a later version of xsky"):
        open_series(tmp_path / "later.nc")


@pytest.mark.parametrize(
    "text",
    [
        "0 2022 07 03 14 08 41 250000000 60.1 10.5 -21 0 7 11 1.4 0.40 0.3 0.7 5.2 2.4 0 0 1 0 1",
        "3\t1\t2022\t7\t3\t14\t8\t41\t250000000\t60.1\t10.5\t0\t0\t-21" + "\t0" * 16,
        "2022-07-03 14:08:41.250000  60.1000  10.5000   -21.0 kA",
        "type,timestamp,latitude,longitude,peakcurrent,icheight\n"
        "0,2022-07-03T14:08:41.25,60.1,10.5,-21000,0",
    ],
    ids=["UALF", "UALF 2", "GLD360", "Earth Networks"],
)
def test_one_stroke_in_each_format(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    stroke = open_strokes(tmp_path / "a.txt", timezone="UTC+8").squeeze()
    assert stroke.time == np.datetime64("2022-07-03T14:08:41.25")
    assert (stroke.latitude, stroke.longitude, stroke.peak_current) == (60.1, 10.5, -21)


def test_real_glm_files_agree_with_xarrays_decoding(data):
    files = sorted((data / "stroke-networks").glob("*GLM*.nc"))
    for file, count in zip(files, (7182, 3706, 0), strict=True):
        strokes = open_strokes(file)
        assert strokes.sizes["stroke"] == count
        with xr.open_dataset(file, engine="netcdf4") as raw:
            error = strokes.time.values - np.sort(raw.group_time_offset.values)
            assert (abs(error) < np.timedelta64(1, "ms")).all()
            assert_allclose(np.sort(strokes.latitude), np.sort(raw.group_lat), atol=1e-5)
    with pytest.raises(FileError, match="it is NetCDF"):
        open_stations(files[0])


def assert_agrees(ds, truth):
    """Compare reports with a table of station, time and values, where it has no repeats."""
    truth = truth.drop_duplicates(["station", "time"], keep=False).dropna(subset="visibility")
    both = truth.merge(ds.to_dataframe(), on=["station", "time"], suffixes=("", " read"))
    assert len(both) == len(truth) > 1000
    for name in truth.columns[2:]:
        assert_allclose(both[f"{name} read"], both[name], rtol=1e-4, err_msg=name)


def test_real_meteo_france(data):
    file = data / "stations/synop.202412.csv"
    raw = pd.read_csv(file, sep=";", na_values="mq", dtype={"numer_sta": str, "date": str})
    truth = {"station": raw.numer_sta, "time": pd.to_datetime(raw.date), "visibility": raw.vv}
    ds = open_stations(file, positions=data / "stations/postesSynop.csv")
    assert_agrees(ds, pd.DataFrame(truth | {"air_temperature": raw.t}))
    assert (ds.station[0], ds.latitude[0], ds.altitude[0]) == ("07005", 50.136, 69)


def test_real_environment_canada(data):
    files = sorted((data / "vancouver/weather").iterdir())
    raw = pd.concat(pd.read_csv(file, skiprows=16) for file in files)
    time = pd.to_datetime(raw["Date/Time"]) + pd.Timedelta(hours=8)
    truth = {"station": "1108395", "time": time, "visibility": 1000 * raw["Visibility (km)"]}
    truth["air_temperature"] = raw["Temp (°C)"] + 273.15
    assert_agrees(open_stations(files, timezone="America/Vancouver"), pd.DataFrame(truth))


def test_real_isd_agrees_with_the_raw_reports_that_it_quotes(data):
    file = data / "stations/isd/ZSPD/2022.csv.gz"
    raw = pd.read_csv(file, usecols=["STATION", "DATE", "REM"], dtype=str)
    group = raw.REM.str.extract(r"MPS (?:\d+V\d+ )?(\d{4}|CAVOK) ")[0]
    metres = group.replace({"CAVOK": "10000", "9999": "10000"}).astype(float)
    truth = {"station": raw.STATION, "time": pd.to_datetime(raw.DATE), "visibility": metres}
    assert_agrees(open_stations(file), pd.DataFrame(truth))


def test_real_metar_bulletins_agree_with_a_plain_search(data):
    file = data / "stations/2020010600_sao.wmo"
    found = re.findall(
        r"\b(K\w{3}) (0[56]\d{4})Z (?:AUTO )?\w+KT (\d+)SM", file.read_text("latin-1")
    )
    raw = pd.DataFrame(found).drop_duplicates()
    raw = raw[raw[0] != "KIAG"]  # whose report was corrected
    time = pd.to_datetime("202001" + raw[1])
    truth = {"station": raw[0], "time": time, "visibility": raw[2].astype(float) * 1609.344}
    assert_agrees(open_stations(file), pd.DataFrame(truth))


def test_real_bufr_and_the_metar_cache(data):
    ds = open_stations(data / "stations/result_20131112.bufr")
    peak = ds.isel(report=ds.station == "10578").isel(report=0)  # as ecCodes prints it
    values = [peak.altitude, peak.visibility, peak.air_temperature, peak.dew_point_temperature]
    assert_allclose(values, [1213, 60_000, 273.15, 269.25])
    ds = open_stations(data / "stations/metars.cache.2014-12-18.csv")
    assert not ((ds.visibility > 9990) & (ds.visibility < 10_000)).any()
    assert_allclose(ds.cloud_base_height[ds.station == "KCNK"], 600 * 0.3048)  # VV006
