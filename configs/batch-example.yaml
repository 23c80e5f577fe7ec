# damagemap batch configs/batch-example.yaml --out maps
# Paths are relative to this file. An event takes the flags of `damagemap map`, with _ for -.
defaults:
  config: default
events:
  - name: harbour
    pre: harbour/before
    post: harbour/after
    footprints: harbour/buildings.gpkg
    marks: harbour/damaged.csv
  - name: hills            # no marks: a saved model maps it
    pre: hills/before.tif
    post: hills/after.tif
    footprints: hills/buildings.gpkg
    model: models/coast.safetensors
  - name: delta            # no files: open imagery and footprints are fetched
    fetch: {aoi: "94.6,16.7,94.8,16.9", event_date: 2026-05-02, footprints: osm}
    marks: [delta/desk.geojson, delta/second-team.geojson]
    field_marks: delta/visits.csv
    areas: delta/wards.gpkg
    population: delta/worldpop.tif
    facilities: delta/clinics.csv
    title: Cyclone in the delta
