"""Liu et al.'s strip histograms, on a real day and night, scored apart as in the paper."""

from visibility_labels import own_table
from visibility_sites import scores, study

if __name__ == "__main__":
    site, series = study("debilt", "strips", epochs=40)
    night = own_table("debilt").monochrome.to_numpy(bool)
    for light, chosen in ("day", ~night), ("night", night):
        own = scores(site, series.sortby("time").isel(time=chosen))
        print(f"{light}: grade accuracy {own['grade_accuracy']:.1%}, fog {own['fog_accuracy']:.1%}")
