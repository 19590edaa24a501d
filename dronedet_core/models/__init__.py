"""The detectors: backbone → neck → encoder → query selection → decoder.

Start at detr.py, which runs the stages. outputs.py holds what they hand on; build.py picks them.

Shapes: B images, C channels, H × W cells, N tokens, Q queries (in the sparse encoder, kept tokens),
K classes, M attention heads, L levels, P points, S memory slots, E extra queries for denoising.
P2 to P6 are the maps at strides 4 to 64, and a token is one cell of such a map.
Boxes are (cx, cy, w, h) in input pixels and fp32 unless a name says otherwise.
"""
