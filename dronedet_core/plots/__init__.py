"""Every picture, drawn once for the explorer and the commands."""
