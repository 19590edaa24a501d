import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision import ops

from dronedet_core.boxes import iou_and_giou, to_cxcywh, to_xyxy

place, side = st.floats(-500, 4000), st.floats(0.5, 900)
boxes = st.lists(st.tuples(place, place, side, side), min_size=1, max_size=8).map(
    lambda rows: torch.tensor(rows, dtype=torch.float64)
)


@given(boxes)
def test_conversions_agree_with_torchvision_and_undo_each_other(cxcywh):
    assert_close(to_xyxy(cxcywh), ops.box_convert(cxcywh, "cxcywh", "xyxy"))
    assert_close(to_cxcywh(to_xyxy(cxcywh)), cxcywh)


@given(boxes, boxes)
def test_overlaps_agree_with_torchvision(first, second):
    a, b = to_xyxy(first), to_xyxy(torch.cat([second, first + 0.25]))
    iou, giou = iou_and_giou(a[:, None], b)
    assert_close(iou, ops.box_iou(a, b))
    assert_close(giou, ops.generalized_box_iou(a, b))


def test_empty_boxes_overlap_finitely():
    point = torch.ones(4)
    assert [value.item() for value in iou_and_giou(point, point)] == [0, 0]
