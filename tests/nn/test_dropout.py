import pytest

torch = pytest.importorskip("torch")

from radmil.nn.dropout import Dropout  # noqa: E402


@pytest.mark.parametrize("share", [0.05, 0.25, 0.9])
def test_it_drops_its_share_independently_and_keeps_the_mean(share):
    torch.manual_seed(0)
    ones = torch.ones(100_001, 3)
    output = Dropout(share)(ones)
    assert (output == 0).float().mean(0).tolist() == pytest.approx([share] * 3, abs=0.005)
    assert output.mean().item() == pytest.approx(1, abs=0.02)
    assert (output.T.corrcoef() - torch.eye(3)).abs().max() < 0.02
    assert Dropout(share).eval()(ones).equal(ones)
