"""The columns that damagemap adds to the user's own, in the `buildings` layer and in exports."""

from typing import NamedTuple


class Column(NamedTuple):
    meaning: str
    since_format: int = 1  # in a run of an earlier format, a column of this name is the user's


BUILDING_COLUMNS = {
    "building_id": Column("the building's number, the same in every format and every version"),
    "status": Column("damaged, not_damaged or not_assessed"),
    "grade": Column(
        "destroyed, damaged, possibly_damaged or no_visible_damage (Copernicus EMS)", 2
    ),
    "damage_prob": Column("the chance of damage; 0 or 1 where a person judged"),
    "reason": Column("why it was not assessed"),
    "source": Column("model, mark, review, audit or field"),
    "observed": Column("the day of the image or visit that the status rests on", 2),
    "change": Column("what changed since the version before", 2),
    "area_name": Column("the area that it is counted in", 2),
    "area_m2": Column("the building's area"),
    "hazy": Column("whether it lay under haze or smoke"),
    "post_only": Column(
        "whether it was judged from the scene after alone, for lack of a before", 3
    ),
    "model_prob": Column("the model's chance, also where a person's verdict overrules it"),
    "calibrated_prob": Column("after an audit, the same as damage_prob"),
    "destroyed_prob": Column("the chance that it is destroyed, if it is damaged", 2),
    "change_score": Column("from 0 to 1, how much it changed between the dates", 2),
    "imagery_version": Column("which scene from after it rests on, counted from 1", 2),
    "previous_status": Column("its status in the version before", 2),
}
