"""Switches off the telemetry and the update checks of the dependencies."""

import os

# Each library reads its variable when it is imported.
SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime would write a device id and an event queue
    "HF_HUB_DISABLE_TELEMETRY": "1",  # the hub's client would describe this machine
    "GRADIO_ANALYTICS_ENABLED": "False",
}


def switch_off_telemetry() -> None:
    """Set the variables, for this process and for those that it starts."""
    os.environ.update(SWITCHES)
