# damagemap from conda-forge, with the CPU build of torch. In a clone:
#   micromamba create -f environment.yml      (or conda env create, or mamba env create)
name: damagemap
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch-cpu>=2.6
  - torchvision>=0.21
  - geopandas-base
  - libgdal-jp2openjpeg  # for scenes in JPEG 2000
  - pyogrio>=0.12
  - pyproj
  - rasterio>=1.5
  - scipy>=1.16
  - shapely>=2.1
  - pip
  - pip: [-e .]  # which adds the rest
