"""The two front ends: the command line and the map viewer."""

import damagemap  # noqa: F401 (it switches telemetry off, which must come before Gradio's import)
