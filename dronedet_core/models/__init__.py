"""The detectors: backbone → neck → encoder → query selection → decoder.

Shapes: B images, C channels, H × W cells, N tokens, Q queries, K classes, M attention heads,
L levels, P points. Boxes are (cx, cy, w, h) in input pixels and fp32 unless a name says otherwise.
"""
