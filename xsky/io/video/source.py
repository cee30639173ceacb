"""A source of frames that can also give them undecoded, so that a cube can copy them."""

from abc import abstractmethod
from collections.abc import Iterator

from xsky.camera.source import Frame, FrameSource
from xsky.core.types import Pixels, Positions
from xsky.io.video.decode import decode, jpeg_luma
from xsky.io.video.group import Pick


class PacketSource(FrameSource):
    """Frames held as groups of packets."""

    #: The most packets that may have to be decoded to get one frame.
    max_packets_per_frame: int

    @abstractmethod
    def picks(self, positions: Positions) -> Iterator[Pick]:
        """Stream the groups that hold the frames at ascending `positions`."""

    def read(self, positions: Positions) -> Iterator[Frame]:
        """Stream the frames at ascending `positions`."""
        return decode(self.picks(positions))

    def read_block(self, positions: Positions) -> Iterator[Frame]:
        """Stream frames, caching those decoded on the way for the readers of other blocks."""
        return decode(self.picks(positions), share=True)

    def read_luma(self, positions: Positions) -> Iterator[Pixels]:
        """Stream the luma of MJPEG, up to the first frame that is anything else or is damaged."""
        for pick in self.picks(positions):
            luma = jpeg_luma(pick.group)
            if luma is None:
                return
            yield luma
