"""The browser explorer: controls and wiring over dronedet_core."""
