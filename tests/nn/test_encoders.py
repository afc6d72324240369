import numpy as np
import pytest

pytest.importorskip("timm")

import huggingface_hub
import safetensors.torch
import timm
import torch
import torchvision
from sklearn.base import clone

import radmil
from radmil.core.errors import InputError, PluginError
from radmil.nn.encoder import Encoder
from radmil.nn.encoder_frozen import frozen_encoder
from radmil.nn.encoder_lookup import encoder_identity, resolve_encoder
from radmil.nn.encoder_network import build_backbone, build_network

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 224, 224, 3), np.uint8)


def normalised(images):
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    return torchvision.transforms.functional.normalize(pixels, mean, std).contiguous()


@pytest.fixture
def no_downloads(monkeypatch, tmp_path):
    def refuse(*args, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(torch.hub, "download_url_to_file", refuse)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))


def test_pretrained_resnet18_equals_timms():
    plain = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    frozen = frozen_encoder("resnet18")
    with torch.no_grad():
        np.testing.assert_allclose(frozen(IMAGES), plain(normalised(IMAGES)), atol=1e-4)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in frozen.network.modules())
    assert frozen_encoder("resnet18") is frozen


@pytest.mark.parametrize("name", ["uni", "resnet18", "resnet101", "vgg19", "densenet201"])
def test_entries_describe_their_architectures(name):
    entry = radmil.create(name)
    with torch.device("meta"):
        backbone = build_backbone(entry, load_weights=False).eval()
        assert backbone(torch.empty(1, 3, entry.input_px, entry.input_px)).shape == (1, entry.width)
    if name != "uni":
        card = backbone.pretrained_cfg
        assert (entry.mean, entry.std) == (card["mean"], card["std"])
        assert (entry.source, entry.licence.lower()) == (card["hf_hub_id"], card["license"])


def test_uni_loads_a_file_in_its_publishers_layout(tmp_path):
    # Two of the 24 blocks: the keys and the arithmetic are the same, in a tenth of the memory.
    options = {"init_values": 1e-5, "dynamic_img_size": True, "depth": 2}
    plain = timm.create_model("vit_large_patch16_224", num_classes=0, **options).eval()
    torch.save(plain.state_dict(), tmp_path / "pytorch_model.bin")
    entry = radmil.create("uni", weights=tmp_path / "pytorch_model.bin")
    entry.options["depth"] = 2
    with torch.no_grad():
        expected = plain.forward_features(normalised(IMAGES[:1]))[:, 0]
    np.testing.assert_allclose(frozen_encoder(entry)(IMAGES[:1]), expected, atol=1e-4)


def test_maxvit_loads_torchvisions_file(tmp_path):
    plain = torchvision.models.maxvit_t().eval()
    torch.save(plain.state_dict(), tmp_path / "maxvit.pth")
    encoder = {"maxvit": {"weights": tmp_path / "maxvit.pth"}}
    assert sum(weight.numel() for weight in build_network(encoder).parameters()) == 30_407_624
    assert radmil.create("maxvit").source == torchvision.models.MaxVit_T_Weights.DEFAULT.url
    del plain.classifier[4:]
    with torch.no_grad():
        expected = plain(normalised(IMAGES[:1]))
    np.testing.assert_allclose(frozen_encoder(encoder)(IMAGES[:1]), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["resnet101", "densenet201", "vgg19"])
def test_files_with_a_classifier_load(tmp_path, name):
    plain = timm.create_model(name).eval()
    safetensors.torch.save_file(plain.state_dict(), tmp_path / "w.safetensors")
    plain.reset_classifier(0)
    frozen = frozen_encoder({name: {"weights": tmp_path / "w.safetensors"}})
    (tmp_path / "w.safetensors").unlink()
    with torch.no_grad():
        expected = plain(normalised(IMAGES[:1])).numpy()
    np.testing.assert_allclose(frozen(IMAGES[:1]), expected, atol=1e-4 * expected.max())


def test_weights_load_whole_or_not_at_all(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    torch.save(state | {"layer9.weight": torch.ones(1)}, tmp_path / "more.pt")
    torch.save(dict(list(state.items())[1:]), tmp_path / "fewer.pt")
    torch.save(torch.nn.Linear(1, 1), tmp_path / "pickled.pt")
    for name, message in [
        ("more.pt", "Left over: layer9"),
        ("fewer.pt", "Missing: conv1"),
        ("pickled.pt", "not a state dict"),
        ("absent.pt", "does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            build_network({"test_resnet": {"weights": tmp_path / name}})


def test_unreachable_weights_say_how_to_get_them(no_downloads):
    with pytest.raises(InputError, match=r"huggingface.co/MahmoodLab/UNI .*hf auth login.*weights"):
        encoder_identity("uni")
    with pytest.raises(InputError, match=r"download.pytorch.org.*weights"):
        build_network("maxvit")
    assert build_network("resnet18", load_weights=False).width == 512


def test_any_timm_model_brings_its_own_settings():
    entry = resolve_encoder("test_vit")
    assert (entry.input_px, entry.mean, entry.width) == (160, (0.5, 0.5, 0.5), 64)
    assert clone(entry).get_params() == entry.get_params()
    with pytest.raises(PluginError, match="Did you mean 'resnet18'"):
        resolve_encoder("resent18")
    with pytest.raises(PluginError, match="Did you mean 'weights'"):
        resolve_encoder({"resnet18": {"weight": "random"}})


def test_random_weights_follow_their_seed_alone():
    def seeded(seed):
        return {"test_resnet": {"weights": "random", "random_state": seed}}

    state = torch.get_rng_state()
    one, again, other = (next(build_network(seeded(seed)).parameters()) for seed in (1, 1, 2))
    assert torch.equal(one, again) and not torch.equal(one, other)
    assert torch.equal(state, torch.get_rng_state())
    assert encoder_identity(seeded(1)) != encoder_identity(seeded(2))


class SharedConvolution(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(3, 3, 3), torch.nn.BatchNorm2d(3)
        self.norm.running_mean += 1
        self.gain = 2

    def forward(self, images):
        return self.conv(self.norm(self.conv(images))) * self.gain


def test_a_users_module_is_used_but_not_changed():
    module = SharedConvolution()
    identity = encoder_identity(module)
    vectors = frozen_encoder(module)(IMAGES)
    assert module.training and module.conv.weight.requires_grad
    with torch.no_grad():
        expected = module.eval()(normalised(IMAGES)).mean((2, 3))
    np.testing.assert_allclose(vectors, expected, atol=1e-4)
    assert encoder_identity(clone(Encoder(module))) == identity
    module.gain = 3
    assert (regained := encoder_identity(module)) != identity
    module.conv.bias.data += 1
    assert encoder_identity(module) != regained


def test_grey_float_and_channels_first_images():
    network = build_network(Encoder(torch.nn.Identity()))
    images = torch.from_numpy(IMAGES)
    assert torch.allclose(network.prepare(images), normalised(IMAGES), atol=1e-6)
    assert torch.allclose(network(images.permute(0, 3, 1, 2) / 255), network(images))
    grey = (images[:, None, :, :, 0] / 255 - 0.485) / 0.229
    assert torch.allclose(network.prepare(images[..., 0]), grey.expand(-1, 3, -1, -1))
    with pytest.raises(InputError, match="Vectors need no encoder"):
        network(torch.ones(4, 7))


def test_training_keeps_statistics_and_reaches_the_weights():
    network = build_network({"test_resnet": {"weights": "random", "input_px": 32}}).train()
    before = [buffer.clone() for buffer in network.buffers()]
    network(torch.from_numpy(IMAGES)).sum().backward()
    assert all(map(torch.equal, before, network.buffers()))
    assert next(network.parameters()).grad.abs().sum() > 0
