"""The columns that damagemap adds to the user's own: for buildings, and for areas."""

from typing import NamedTuple


class Column(NamedTuple):
    meaning: str
    since_format: int = 1  # in a run of an earlier format, a column of this name is the user's


BUILDING_COLUMNS = {
    "building_id": Column("the building's number, the same in every format and every version"),
    "status": Column("damaged, uncertain (to be checked), not_damaged or not_assessed"),
    "grade": Column(
        "destroyed, damaged, possibly_damaged or no_visible_damage (Copernicus EMS)", 2
    ),
    "damage_prob": Column("the chance of damage; 0 or 1 where a person judged"),
    "reason": Column("why it was not assessed"),
    "source": Column("model, mark, review, audit or field"),
    "grade_source": Column("the same for its grade; a mark without one may get the model's", 4),
    "observed": Column("the day of the image or visit that the status rests on", 2),
    "change": Column("what changed since the version before", 2),
    "change_cause": Column("why: ground, first_view, person or model", 3),
    "facility": Column("the school, clinic or other facility that it is, or belongs to", 3),
    "residents": Column("the people who are taken to live in it", 3),
    "area_code": Column("the code of the area that it is counted in", 3),
    "published_grade": Column("in damage.gpkg: a copy of grade, by which your edits are found", 3),
    "published_status": Column("the same for status", 3),
    "area_name": Column("the area that it is counted in", 2),
    "outline_source": Column("footprints; found in the imagery; or marked, drawn around a mark", 3),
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

AREA_COLUMNS = {
    "area": "the area's name",
    "area_code": "its P-code or other id",
    "parent": "the name of the area one level above",
    "parent_code": "the code of that",
    "estimate": "damaged or destroyed buildings, among the assessed; empty if that is unknown",
    "low": "the lower end of that estimate's range",
    "high": "the upper end; empty if buildings may be missing from the map",
    "estimate_share": "the estimate, as a share of the assessed buildings",
    "people": "people who live in damaged or destroyed buildings",
    "people_low": "the lower end of that number's range",
    "people_high": "the upper end",
    "people_uncertain": "people who live in buildings that are to be checked",
    "people_not_assessed": "people who live in buildings that were not assessed",
    "rank": "the area's place by estimate; 1 is the worst hit",
    "rank_best": "the highest place that the ranges allow",
    "rank_worst": "the lowest place that the ranges allow",
    "rank_share": "its place by estimate_share",
    "rank_people": "its place by people",
    "damaged": "buildings that the map shows as damaged or destroyed",
    "destroyed": "those of them that it shows as destroyed",
    "uncertain": "buildings to be checked: they were seen, and the model cannot tell",
    "not_damaged": "buildings that it shows as neither damaged nor destroyed",
    "possibly_damaged": "those of them that a person found possibly damaged",
    "not_assessed": "buildings of which nothing is known, such as those under cloud",
    "damaged_share": "damaged, as a share of the assessed buildings",
    "assessed_share": "the share of its listed buildings that were assessed",
    "imaged_share": "the share of its ground that was mapped; buildings elsewhere are in no column",
    "counts_are": "whether an audit has checked the event's count",
    "date": "the day of the latest imagery",
    "event_id": "the event's id, such as its GLIDE number",
    "licence": "the licence of the imagery that the figures were made from",
}
