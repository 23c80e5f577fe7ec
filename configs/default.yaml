# For a laptop: a frozen ResNet-18, and NcPU on the layers above it.
# Every key has its default here; docs/reference.md lists them.
{}
