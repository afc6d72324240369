import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from radmil.aggregators import Attention, CrossModalAttention, TransformerCLS  # noqa: E402
from radmil.nn.packed import Packed  # noqa: E402

AGGREGATORS = [
    Attention(),
    Attention(gated=True, embedding=None),
    TransformerCLS(hidden=16, heads=4),
    CrossModalAttention(hidden=8),
]
SIZES = st.lists(st.integers(1, 5), min_size=1, max_size=5)


def built(aggregator, width=6):
    torch.manual_seed(0)
    return aggregator.build([width] * aggregator.bag_columns).eval()


def pack(bags):
    return Packed(torch.cat(bags), [len(bag) for bag in bags])


@pytest.mark.parametrize("aggregator", AGGREGATORS, ids=repr)
@given(sizes=SIZES)
def test_order_and_batch_do_not_matter(aggregator, sizes):
    pooling, columns = built(aggregator), aggregator.bag_columns
    bags = [torch.randn(size, 6) for size in sizes]
    together = pooling([pack(bags)] * columns)
    attention = pooling.attention([pack(bags)] * columns)[0].split(sizes)
    for bag, pooled, weights in zip(bags, together, attention, strict=True):
        order = torch.randperm(len(bag))
        alone = [pack([bag[order]])] * columns
        torch.testing.assert_close(pooling(alone)[0], pooled)
        torch.testing.assert_close(pooling.attention(alone)[0], weights[order])
        assert weights.sum().item() == pytest.approx(1)


def torch_layer_like(block, width, heads):
    layer = torch.nn.TransformerEncoderLayer(
        width, heads, width, 0, "gelu", batch_first=True, norm_first=True
    )
    weights = torch.cat([block.query.weight, block.key.weight, block.value.weight])
    layer.self_attn.in_proj_weight.data = weights.detach()
    layer.self_attn.out_proj, layer.norm1 = block.output, block.attention_norm
    layer.norm2, layer.linear1, _, layer.linear2 = block.feedforward
    return layer


@pytest.mark.parametrize(("width", "depth"), [(32, 1), (512, 2), (32, 3)])
def test_transformer_equals_torchs_layers_in_values_and_gradients(width, depth):
    pooling = built(TransformerCLS(hidden=width, depth=depth))
    layers = torch.nn.Sequential(*(torch_layer_like(block, width, 8) for block in pooling.blocks))
    bags = [torch.randn(size, 6, requires_grad=True) for size in (7, 7, 1, 40)]
    tokens = [torch.cat([pooling.class_token, pooling.project(bag)]) for bag in bags]
    plain = torch.stack([pooling.norm(layers(bag[None])[0, 0]) for bag in tokens])
    ours = pooling([pack(bags)])
    torch.testing.assert_close(ours, plain, atol=1e-5, rtol=0)
    direction = torch.randn_like(ours) / width**0.5
    gradients = [torch.autograd.grad(output, bags, direction) for output in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-5)


def test_transformer_has_hibrids_parameter_count():
    aggregator = TransformerCLS()
    network = torch.nn.Sequential(aggregator.build([1024]), aggregator.build_head(512, 1))
    assert sum(tensor.numel() for tensor in network.parameters()) == 3_679_745


def test_gated_attention_follows_ilses_equation():
    pooling, bag = built(Attention(gated=True, embedding=None)), torch.randn(9, 6)
    scores = pooling.score(pooling.content(bag).tanh() * pooling.gate(bag).sigmoid()).exp()
    torch.testing.assert_close(pooling([pack([bag])])[0], (scores * bag).sum(0) / scores.sum())


def test_fusion_is_one_head_of_torchs_attention():
    fusion, pooled = built(CrossModalAttention(hidden=6)).fusion, torch.randn(4, 2, 6)
    expected = torch.nn.functional.scaled_dot_product_attention(
        fusion.query(pooled[:, :1]), fusion.key(pooled), fusion.value(pooled)
    )
    torch.testing.assert_close(fusion(pooled), expected[:, 0])
