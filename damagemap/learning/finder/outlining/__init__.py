"""From a find, or a click, to the outline of its building."""
