import pytest

from radmil import InputError
from radmil.radiomics.params import parse_params


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("mri", "Did you mean 'mr'"),
        ({"setting": {"binwidth": 5}}, "'binwidth' is not supported. Did you mean 'binWidth'"),
        ({"setting": {"binWidth": 0}}, "binWidth: 0"),
        ({"setting": {"label_channel": 1}}, "label_channel"),
        ({"setting": {"interpolator": "linear"}}, "sitkLinear"),
        ({"setting": {"wavelet": "coif"}}, "no such wavelet"),
        ({"setting": {"distances": [500]}}, "distances"),
        ({"setting": [1]}, "name: value pairs"),
        ({"binWidth": 5}, "belongs under 'setting'"),
        ({"voxelSetting": {"kernelRadius": 2}}, "voxelSetting"),
        ({"imageType": {"Gabor": {}}}, "'Gabor' is not supported"),
        ({"imageType": {"LoG": {}}}, "sigma"),
        ({"imageType": {"Wavelet": {"normalize": True}}}, "'normalize' acts before any filter"),
        ({"featureClass": {"gldzm": None}}, "gldzm"),
        ({"featureClass": {"glcm": ["Contrst"]}}, "Did you mean 'Contrast'"),
        ({"featureClass": {"glcm": ["SumVariance"]}}, "withdrawn"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(params, message):
    with pytest.raises(InputError, match=message):
        parse_params(params)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_means_the_same_as_its_dict(tmp_path, encoding):
    text = (
        "setting:\r\n  binWidth: 5\r\n  binCount:\r\n  interpolator: 2\r\nimageType:\r\n  Square:"
    )
    (tmp_path / "params.yaml").write_bytes(text.encode(encoding))
    same = {"setting": {"binWidth": 5, "interpolator": "sitkLinear"}, "imageType": {"Square": {}}}
    assert parse_params(tmp_path / "params.yaml") == parse_params(same)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setting: {binWidth: 5, binWidth: 6}", "line 1 repeats 'binWidth'"),
        ("setting: " + "[" * 5000, "nested more than"),
        ("setting: &a [*a, *a]", "more than 100000 values"),
        ("#" * 2_000_000, "larger than"),
        ("setting: !!python/name:os.getcwd", "not usable YAML"),
    ],
    ids=["repeat", "deep", "aliases", "large", "code"],
)
def test_unusable_files_are_refused(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        parse_params(tmp_path / "params.yaml")
