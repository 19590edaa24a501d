"""Images, labels and the simulator."""
