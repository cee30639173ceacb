"""Wang and Chen's U-ResNet, on the paper's own fog night with a random split. It wants a GPU."""

from visibility_sites import study

if __name__ == "__main__":
    study("airport-split", "uresnet", epochs=300, size=224)
