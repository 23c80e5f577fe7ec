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
    learning_rate: float = 1.5e-2
    trunk_learning_rate: float = 1e-4
    warm_up_share: float = 0.2
    # The paper moves a target by 0.99 an epoch for 1,300 epochs. Here the momentum is set so that
    # this share of the first target is left when a schedule of any length ends.
    target_left_at_end: float = 0.2
    robust_alignment: bool = True
    gate: bool = True
    disambiguate: bool = True
    nnpu_prior: float | None = None  # if set, the nnPU risk replaces the cross-entropy


@dataclass(frozen=True)
class Surroundings:
    """How a building's neighbours are weighted: by a mix of two Gaussians of the distance."""

    neighbours: int = 100
    near_m: float = 50  # each is a sigma
    wide_m: float = 200
    near_share: float = 0


DISTRICT = Surroundings()
STREET = Surroundings(neighbours=25, near_share=1)


@dataclass(frozen=True)
class CalibrationParameters:
    """The constants of the model of the marks. Scores are in standard deviations."""

    context_weights: tuple[float, ...] = (0, 0.4, 0.8, 1.2, 1.6)  # averaged by their evidence
    context_ridge: float = 80  # for a single mark
    neighbours_m: float = 100  # marks nearer than this are not independent
    place_m: float = 350  # marks nearer than this are in one place, and are left out together
    most_independent_marks: float = 50  # people mark the obvious, so no more are believed
    usual_slope: float = 2.2
    slope_spread: float = 0.5  # in its logarithm
    ceiling: float = 0.85  # where damage is subtle, even the top of the ranking is not all damaged
    low_ceiling: float = 0.15  # where it is faint and rare
    two_groups: tuple[float, float] = (0.74, 0.8)  # variance between groups; a bell curve has 0.64
    clean_split: tuple[float, float] = (0.88, 0.96)  # the same, from where context fades out
    usual_marks: float = 18  # who finds fewer than were asked for has probably seen little damage


@dataclass(frozen=True)
class PosteriorParameters:
    """The constants of the model of the answers: the prior variance of each term, in log-odds."""

    doubted: float = 1  # as a share of those log-odds of the marks that have no proof
    intercept: float = 4
    context: float = 2
    features: float = 4
    neighbours: float = 1.5
    place: float = 4
    place_m: float = 420  # the spacing of the place term's knots
    slip_rate: float = 0.03  # the share of looks that end in a wrong answer


@dataclass(frozen=True)
class FinderParameters:
    """From the finder's maps to buildings. Scores are log-odds."""

    peak_spacing_m: float = 10
    least_peak: float = -0.9
    least_strength: float = -0.5  # of a peak, with what the fit of its outline adds
    least_roof: float = -1  # where the segmenter fails, this bounds the outline
    # Burnt or bare ground that passed for a building looks like a ruin to the learner. So the
    # finder's doubt lowers the probability of damage.
    doubted_below: float = 0
    doubt_slope: float = 2


@dataclass(frozen=True)
class RectangleParameters:
    """The same for the finders of releases 0.1 and 0.2. The defaults are the later one's."""

    peak_spacing_m: float = 14
    least_peak: float = -1.2
    pre_only_handicap: float = 9  # less this, the answer from the pre image suffices by itself
    least_roof: float = -0.6
    doubted_below: float = -0.6
    doubt_slope: float = 5
    pre_only_share: float = 0.5  # of a peak's score
    crispness_weight: float = 5  # what the fitted rectangle's edges add to it
    least_strength: float = 0  # of that sum
    sure_strength: float = 1.5  # a weaker find gets a second look
    least_of_usual: float = 0.75  # the strength of those that it looks like, against that of all


@dataclass(frozen=True)
class Parameters:
    imagery: ImageryParameters = field(default_factory=ImageryParameters)
    chips: ChipParameters = field(default_factory=ChipParameters)
    embedding: EmbeddingParameters = field(default_factory=EmbeddingParameters)
    ncpu: NcPUParameters = field(default_factory=NcPUParameters)
    nsu_ridge: float = 0.2  # far above the published 1e-4: a few dozen marks give a noisy mean
    calibration: CalibrationParameters = field(default_factory=CalibrationParameters)
    posterior: PosteriorParameters = field(default_factory=PosteriorParameters)
    finder: FinderParameters | RectangleParameters = field(default_factory=FinderParameters)


DEFAULT_PARAMETERS = Parameters()
