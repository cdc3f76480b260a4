"""MUSIC on this machine's CPU."""

from collections.abc import Sequence

from ..dsp.geometry import Array
from .base import Buffers
from .music_base import MusicBlock
from .tuning import CalibrationSource


class music_reference(MusicBlock):
    """Snapshots in; out, each one's azimuths in degrees and, optionally, its spectrum in dB.

    The arguments not listed here are those of `Music`.

    Args:
        num_samples: Of each element, in a snapshot.
        calibration: A file is read again when it is replaced; a bad one leaves the old in use.
        samp_rate: Outranks the stream's own.
        converter_hz: Behind a frequency converter, what to add to the rx_freq tag. With None,
            a first carrier over an octave from the array's is refused.
        max_sources: The length of output 0; by default what `num_sources` needs. If more are
            found, the strongest are kept and the snapshot is flagged unresolved.
        detection_rate_hz: How often `detections` publishes, at most.
        average: Each result pools this many snapshots, from the last gap or retune on.
        covariance_input: Items are (num_elements, num_elements) covariances of `num_samples`.
    """

    def __init__(
        self,
        array: Array,
        num_samples: int = 128,
        num_sources: int | str = "auto",
        *,
        num_bins: int = 256,
        method: str = "music",
        forward_backward: bool = False,
        subarray_size: int | None = None,
        elevation: bool = False,
        masked_channels: Sequence[int] = (),
        threshold: float = 0.05,
        joint_fit: bool = True,
        sector_deg: tuple[float, float] | None = None,
        remove_dc: bool = False,
        calibration: CalibrationSource = None,
        threads: int = 1,
        samp_rate: float | None = None,
        converter_hz: float | None = None,
        max_sources: int | None = None,
        detection_rate_hz: float = 20.0,
        average: int = 1,
        covariance_input: bool = False,
    ) -> None:
        super().__init__("music_reference", locals())

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        done, room = 0, len(output_items[0]) if output_items else None
        for snapshots, tags in self.runs(input_items[0][:room]):
            spectrum = self.wants_spectrum(output_items)
            if self.covariance_input:
                music = self.averager.steered(snapshots.origin)
                result = music.estimate_covariance(snapshots.x, self.num_samples, spectrum)
            else:
                result = self.averager.result(snapshots, spectrum)
            result = result.with_width(self.max_sources)
            done += self.write(snapshots, tags, result, output_items, done)
            self.report(snapshots, result)
        self.consume_each(done)
        return done
