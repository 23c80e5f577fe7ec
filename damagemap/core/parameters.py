"""The tuned values. They are one set for all events, and no config key; run.json records them."""

from dataclasses import dataclass, field

from tiles.parameters import ImageryParameters


@dataclass(frozen=True)
class ChipParameters:
    widest_m: float = 128  # a larger building is shrunk to fit the chip, up to this
    surroundings_m: float = 12  # the ring that tells cloud from a white roof
    cloudy_surroundings: float = 0.3


@dataclass(frozen=True)
class EmbeddingParameters:
    change_weight: float = 0.2
    pre_ridge: float = 0.01
    pre_share_removed: float = 0.5
    whitening_floor: float = 0.16  # directions with less variance than this are not blown up


@dataclass(frozen=True)
class NcPUParameters:
    """The defaults are NcPU; the switches serve nnPU and the ablations."""

    alignment_weight: float = 50
    entropy_weight: float = 0.5
    learning_rate: float = 3e-3
    trunk_learning_rate: float = 3e-5
    warm_up_share: float = 0.2
    # The paper moves a target by 0.99 an epoch for 1,300 epochs. Here the momentum is set so that
    # this share of the first target is left when a schedule of any length ends.
    target_left_at_end: float = 0.5
    robust_alignment: bool = True
    gate: bool = True
    disambiguate: bool = True
    nnpu_prior: float | None = None  # if set, the nnPU risk replaces the cross-entropy


@dataclass(frozen=True)
class CalibrationParameters:
    usual_share: float = 0.1
    usual_share_spread: float = 0.5  # in log-odds
    most_independent_marks: float = 12
    neighbours_m: float = 100  # marks nearer than this are not independent


@dataclass(frozen=True)
class FinderParameters:
    """Scores are the finder's log-odds."""

    peak_spacing_m: float = 18
    least_peak: float = -0.5
    pre_only_handicap: float = 0.9
    least_roof: float = -0.6
    # Burnt or bare ground that passed for a building looks like a ruin to the learner. The finder
    # saw marks against ground on both dates, so its doubt lowers the probability.
    doubted_below: float = -0.6
    doubt_slope: float = 5


@dataclass(frozen=True)
class Parameters:
    imagery: ImageryParameters = field(default_factory=ImageryParameters)
    chips: ChipParameters = field(default_factory=ChipParameters)
    embedding: EmbeddingParameters = field(default_factory=EmbeddingParameters)
    ncpu: NcPUParameters = field(default_factory=NcPUParameters)
    nsu_ridge: float = 0.2  # far above the published 1e-4: a few dozen marks give a noisy mean
    calibration: CalibrationParameters = field(default_factory=CalibrationParameters)
    finder: FinderParameters = field(default_factory=FinderParameters)


DEFAULT_PARAMETERS = Parameters()
