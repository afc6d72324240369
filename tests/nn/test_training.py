import numpy as np
import pytest

from radmil import InputError
from radmil.nn.plan import Phase, Plan

torch = pytest.importorskip("torch")

from radmil.nn.training import Task, train  # noqa: E402


class Game(Task):
    """A tiny GAN, which can be interrupted."""

    parts, size = ("critic", "maker"), 10

    def __init__(self, stop_at=None, identity="data"):
        torch.manual_seed(0)
        maker = torch.nn.Sequential(
            torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.3)
        )
        self.network = torch.nn.ModuleDict({"maker": maker, "critic": torch.nn.Linear(4, 1)})
        self.steps, self.stop_at, self.identity = 0, stop_at, identity

    def losses(self, rows, rng):
        self.steps += 1
        if self.steps == self.stop_at:
            raise KeyboardInterrupt
        made = self.network.maker(torch.randn(len(rows), 2) + rng.normal())
        yield "critic", self.network.critic(made.detach()).square().mean()
        yield "maker", (self.network.critic(made) - 1).square().mean()


class Scripted(Game):
    def __init__(self, results):
        super().__init__()
        self.results, self.seen = iter(results), []

    def validate(self):
        self.seen.append(self.network.critic.weight.clone())
        return {"validation_loss": next(self.results)}


@pytest.mark.parametrize("stop_at", [4, 7, 10])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_resumed_run_equals_an_unbroken_one(empty_cache, stop_at, optimizer):
    phases = [Phase(3, 0.01, freeze=["critic"]), Phase(3, 0.01, "cosine", 0.3)]
    plan = Plan(phases, 5, optimizer, checkpoint_seconds=0)
    unbroken, resumed = Game(), Game()
    history = train(unbroken, plan)
    with pytest.raises(KeyboardInterrupt):
        train(Game(stop_at), plan)
    other = Game(identity="other data")
    train(other, plan)
    assert other.steps == 12
    assert train(resumed, plan) == history
    assert resumed.steps == 12 - (stop_at - 1) // 2 * 2
    torch.testing.assert_close(
        resumed.network.state_dict(), unbroken.network.state_dict(), atol=0, rtol=0
    )
    assert not list(empty_cache.rglob("*.checkpoint"))


def test_a_checkpoint_with_a_changed_weight_is_not_resumed(empty_cache):
    plan = Plan([Phase(3, 0.01)], 5, checkpoint_seconds=0)
    history, stopped = train(Game(), plan), Game(3)
    with pytest.raises(KeyboardInterrupt):
        train(stopped, plan)
    (file,) = empty_cache.rglob("*.checkpoint")
    weights = stopped.network.state_dict()["critic.weight"].numpy()
    assert weights.tobytes() in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(weights.tobytes(), (weights + 1).tobytes()))
    assert train(Game(), plan) == history


def test_a_frozen_part_keeps_its_weights_and_statistics():
    game, start = Game(), Game().network.state_dict()
    train(game, Plan([Phase(2, 0.1, freeze=["maker"])], 5, weight_decay=0.1, l1=0.1))
    after = game.network.state_dict()
    assert {name for name in start if not start[name].equal(after[name])} == {
        "critic.weight",
        "critic.bias",
    }


def test_early_stopping_returns_to_the_best_epoch():
    task = Scripted([3, 1, 2, 2, 0])
    history = train(task, Plan([Phase(5, 0.1)], 5, patience=2))
    assert [record["kept"] for record in history] == [False, True, False, False]
    assert task.network.critic.weight.equal(task.seen[1])


def test_divergence_is_an_error():
    with pytest.raises(InputError, match="diverged in epoch 1"):
        train(Scripted([np.nan]), Plan([Phase(5, 0.1)], 5))


def test_schedule_rises_then_follows_torchs_cosine():
    rates = [Phase(1, 2.0, "cosine", warmup=0.2).lr_at(step, 10) for step in range(10)]
    optimizer = torch.optim.SGD([torch.zeros(1)], 2.0)
    cosine, expected = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8), [1, 2]
    for _ in range(8):
        expected += cosine.get_last_lr()
        optimizer.step()
        cosine.step()
    assert rates == pytest.approx(expected)


def test_training_leaves_the_callers_random_state():
    game = Game()
    before = torch.get_rng_state()
    train(game, Plan([Phase(1, 0.1)], 5))
    assert torch.get_rng_state().equal(before)
