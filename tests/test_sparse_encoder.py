import inspect

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from dronedet_core.models.bbs import balanced_priority, is_centre
from dronedet_core.models.build import build_model
from dronedet_core.models.cas import TokenGeometry
from dronedet_core.models.detr import DETR
from dronedet_core.models.gre import RelationWeights, geometric_relation, relation_embedding
from dronedet_core.models.presets import PRESETS
from dronedet_core.models.pyramid import Grid, to_tokens
from dronedet_core.models.salience_queries import SalienceQueries
from dronedet_core.models.sparse_encoder import TokenFilter
from dronedet_core.models.sparse_layer import DeformableSelfAttention, Relations
from dronedet_core.models.token_codes import BackgroundEmbedding

NARROW = {"width": 32, "backbone.width": 8, "backbone.blocks": (1, 1, 1, 1)}


def narrow(preset):
    torch.manual_seed(0)
    return build_model(PRESETS[preset].changed(NARROW), 2).eval()


@pytest.mark.parametrize(
    ("preset", "by_level", "by_layer"),
    [
        ("salience-detr", [512, 256, 80, 20], [868, 694, 521, 521, 347, 174]),
        ("gm-detr", [2048], [2048, 1843, 1638, 1434, 1229, 1024]),
    ],
)
@torch.no_grad()
def test_layers_keep_exact_nested_prefixes_of_distinct_tokens(preset, by_level, by_layer):
    encoded = narrow(preset)(torch.rand(2, 3, 256, 320)).encoded
    kept = encoded.filtering.kept
    assert [layer.shape[1] for layer in kept] == by_layer
    assert all(torch.equal(layer, kept[0][:, : layer.shape[1]]) for layer in kept)
    for image in kept[0]:
        assert len(image.unique()) == len(image)
        assert encoded.grid.cells[image, 2].unique(return_counts=True)[1].tolist() == by_level


@torch.no_grad()
def test_the_baseline_sorts_survivors_of_all_levels_together_by_salience():
    filtering = narrow("salience-detr")(torch.rand(1, 3, 128, 128)).encoded.filtering
    salience, kept = filtering.salience[0], filtering.kept[0][0]
    assert (salience[kept].diff() <= 0).all()
    assert set(kept[kept < 256].tolist()) == set(salience[:256].topk(102).indices.tolist())


def test_every_layer_samples_the_input_and_passed_over_tokens_gain_the_background():
    model, seen = narrow("gm-detr"), []
    for layer in model.encoder.layers:
        layer.attention.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[2]))
    model.neck.register_forward_hook(lambda _, __, maps: seen.append(to_tokens(maps)))
    encoded = model(torch.rand(1, 3, 64, 64)).encoded
    source, *sampled = seen
    assert [torch.equal(values, source) for values in sampled] == [True] * 6
    as_background = source + model.encoder.background(encoded.grid)
    refined = (encoded.tokens != as_background).any(2)[0].nonzero()[:, 0]
    assert refined.tolist() == sorted(encoded.filtering.kept[0][0].tolist())


def test_dense_attention_takes_the_top_300_by_class_logit_times_salience_logit():
    model, seen = narrow("salience-detr"), []
    model.encoder.layers[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    filtering = model(torch.rand(1, 3, 256, 256)).encoded.filtering
    content, likeliest = seen[0], seen[3]
    product = model.queries.classify(content).amax(-1) * filtering.salience[:, filtering.kept[0][0]]
    assert torch.equal(likeliest, product.topk(300).indices)


def test_the_background_table_covers_a_map_of_any_size():
    grid = Grid.of([torch.empty(1, 1, 3, 10)], [4], torch.empty(1, 3, 12, 40))
    assert len(BackgroundEmbedding(8, entries=10)(grid).unique(dim=0)) == 30
    assert len(BackgroundEmbedding(8, entries=5)(grid).unique(dim=0)) == 15
    assert len(BackgroundEmbedding(8, entries=1)(grid).unique(dim=0)) == 1


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.sampled_from([0.25, 0.5, 1, 2, 4]))
def test_bbs_deals_both_queues_in_their_ratio_and_by_salience(flags, ratio):
    centre = torch.tensor([flags])
    salience = torch.randn(centre.shape, generator=torch.Generator().manual_seed(0))
    order = balanced_priority(salience, centre, ratio)[0].argsort(descending=True)
    dealt, salience = centre[0, order], salience[0, order]
    for queue in (dealt, ~dealt):
        assert (salience[queue].diff() < 0).all()
    centres, boundaries = dealt.cumsum(0), (~dealt).cumsum(0)
    both_last = (centres < dealt.sum()) & (boundaries < (~dealt).sum())
    assert ((boundaries - ratio * centres)[both_last].abs() <= max(1, ratio)).all()


def test_a_centre_token_is_within_a_quarter_of_a_box_of_its_own_focus():
    offset = torch.tensor([[[1.9, 0.9], [2.1, 0], [0, 1.1], [3, 0]]])
    log_size = torch.tensor([8.0, 4]).log().expand_as(offset)
    assert is_centre(TokenGeometry(offset, log_size, None)).tolist() == [
        [True, False, False, False]
    ]
    shift = torch.tensor([-0.2, 0]).expand_as(offset)
    assert is_centre(TokenGeometry(offset, log_size, shift)).tolist() == [[True, True, False, True]]


def test_no_labels_reach_the_model():
    assert list(inspect.signature(TokenFilter.forward).parameters)[1:] == [
        "tokens",
        "embedded",
        "grid",
    ]
    assert list(inspect.signature(DETR.forward).parameters)[1:] == ["images", "extra"]


def test_the_relation_is_zero_at_the_token_and_finite_in_its_row():
    size, to_centre = torch.tensor([4.0, 2]), torch.tensor([0.0, -1])
    assert not geometric_relation(torch.zeros(2), size, to_centre).any()
    relation = geometric_relation(torch.tensor([-4.0, 0]), size, to_centre)
    assert_close(relation, torch.tensor([2.0, 1, 5, 1]).log())


def test_gre_weights_sum_to_one_and_start_from_the_mean_with_uniform():
    torch.manual_seed(0)
    weigh, embedded = RelationWeights(heads=3), torch.randn(2, 5, 3, 1, 4, 32)
    content = torch.randn(2, 5, 3, 1, 4).softmax(-1)
    by_hand = torch.einsum("bqmlpr,mr->bqmlp", embedded, weigh.weight).softmax(-1)
    assert_close(weigh(content, embedded), (content + by_hand) / 2)
    assert_close(weigh(content, embedded).sum((3, 4)), torch.ones(2, 5, 3))
    torch.nn.init.zeros_(weigh.weight)
    assert_close(weigh(content, embedded), (content + 1 / 4) / 2)


def test_relation_embedded_attention_is_unchanged_by_translation():
    torch.manual_seed(0)
    attention = DeformableSelfAttention(16, heads=4, levels=1, points=4, gre=True)
    assert not list(attention.value.parameters())
    level, query = torch.randn(1, 16, 20, 20), torch.randn(1, 1, 16)
    grid = Grid.of([level], [4], torch.empty(1, 3, 80, 80))
    relations = Relations(relation_embedding(), torch.full((1, 1, 2), 3.0), torch.ones(1, 1, 2))

    def read(row, column):
        tokens = to_tokens([level.roll((row, column), (2, 3))])
        return attention(query, grid.cells[None, None, 20 * row + column], tokens, grid, relations)

    assert_close(read(6, 7), read(13, 9))
    before = read(6, 7)
    relations.size.fill_(30)
    assert (read(6, 7) - before).abs().max() > 1e-3, "the predicted box must matter"


def test_encoder_attention_agrees_with_grid_sample():
    torch.manual_seed(0)
    attention = DeformableSelfAttention(16, heads=4, levels=1, points=3, gre=False)
    torch.nn.init.normal_(attention.sampler.offsets.weight)
    level, query = torch.randn(2, 16, 5, 8), torch.randn(2, 40, 16)
    grid = Grid.of([level], [8], torch.empty(2, 3, 40, 64))
    tokens, cells = to_tokens([level]), grid.cells.expand(2, -1, -1)
    points, weights = attention.sampler(query, cells[..., :2], cells[:, :, None, 2:])
    places = (points[:, :, :, 0] / torch.tensor([64, 40]) * 2 - 1).transpose(1, 2).flatten(0, 1)
    values = grid.to_maps(attention.value(tokens))[0].unflatten(1, (4, 4)).flatten(0, 1)
    sampled = F.grid_sample(values, places, align_corners=False).unflatten(0, (2, 4))
    expected = attention.output(
        torch.einsum("bmdqp,bqmp->bqmd", sampled, weights[:, :, :, 0]).flatten(2)
    )
    assert_close(attention(query, cells, tokens, grid, None), expected, atol=1e-5, rtol=1e-4)


def test_selection_drops_neighbours_across_an_edge_but_not_a_corner_or_a_level():
    maps = [torch.zeros(1, 1, 8, 8), torch.zeros(1, 1, 4, 4)]
    for score, (row, column) in zip((9, 8, 7), ((2, 2), (2, 3), (3, 3)), strict=True):
        maps[0][0, 0, row, column] = score
    maps[1][0, 0, 1, 1] = 6
    grid = Grid.of(maps, [8, 16], torch.empty(1, 3, 64, 64))
    scores = to_tokens(maps)[..., 0]
    assert SalienceQueries(8, 1, 3, 0.05, True).choose(scores, grid).tolist() == [[18, 27, 69]]
    assert SalienceQueries(8, 1, 3, 0.05, False).choose(scores, grid).tolist() == [[18, 19, 27]]
    assert len(SalienceQueries(8, 1, 70, 0.05, True).choose(scores, grid).unique()) == 70
