"""From files to a published run. Start reading at `execute` in steps.py."""
