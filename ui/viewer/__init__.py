"""The map viewer: a Gradio page, with a Leaflet map and its routes beside it."""
