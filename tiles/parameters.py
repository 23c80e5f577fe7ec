"""The tuned values of alignment and of the cloud and haze masks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImageryParameters:
    largest_shift_m: float = 24  # between the dates
    shift_agreement_m: float = 1.5
    weakest_response: float = 0.08  # of a patch's phase correlation
    outline_reach_m: float = 16  # how far footprints may be moved
    cloud_brightness: int = 165
    cloud_colourfulness: int = 36
    cloud_detail: float = 3.0
    smallest_cloud_m: float = 22
    haze_darkest: int = 95
    haze_window_m: float = 30
    # Alignment and the sky are judged at half resolution. Warping straight to it is far quicker;
    # models of format 1 were trained on what was halved after a full warp.
    quick_survey: bool = True
