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
