"""The digital phantom of the Image Biomarker Standardisation Initiative (Zwanenburg, 2020)."""

import math

import pandas as pd
import pytest

from radmil.extractors import Radiomics

TAGS = {
    ("shape", "morph_{}"): """volume:MeshVolume vol_approx:VoxelVolume area_mesh:SurfaceArea
        av:SurfaceVolumeRatio sphericity:Sphericity diam:Maximum3DDiameter
        pca_maj_axis:MajorAxisLength pca_min_axis:MinorAxisLength pca_least_axis:LeastAxisLength
        pca_elongation:Elongation pca_flatness:Flatness""",
    ("firstorder", "stat_{}"): """mean:Mean var:Variance skew:Skewness kurt:Kurtosis median:Median
        min:Minimum p10:10Percentile p90:90Percentile max:Maximum iqr:InterquartileRange range:Range
        mad:MeanAbsoluteDeviation rmad:RobustMeanAbsoluteDeviation energy:Energy
        rms:RootMeanSquared""",
    ("firstorder", "ih_{}"): "entropy:Entropy uniformity:Uniformity",
    ("glcm", "cm_{}_3D_{}"): """joint_max:MaximumProbability joint_avg:JointAverage
        joint_var:SumSquares joint_entr:JointEntropy diff_avg:DifferenceAverage
        diff_var:DifferenceVariance diff_entr:DifferenceEntropy sum_avg:SumAverage
        sum_entr:SumEntropy energy:JointEnergy contrast:Contrast inv_diff:Id inv_diff_norm:Idn
        inv_diff_mom:Idm inv_diff_mom_norm:Idmn inv_var:InverseVariance corr:Correlation
        auto_corr:Autocorrelation clust_tend:ClusterTendency clust_shade:ClusterShade
        clust_prom:ClusterProminence info_corr1:Imc1 info_corr2:Imc2""",
    ("glrlm", "rlm_{}_3D_{}"): """sre:ShortRunEmphasis lre:LongRunEmphasis
        lgre:LowGrayLevelRunEmphasis hgre:HighGrayLevelRunEmphasis
        srlge:ShortRunLowGrayLevelEmphasis srhge:ShortRunHighGrayLevelEmphasis
        lrlge:LongRunLowGrayLevelEmphasis lrhge:LongRunHighGrayLevelEmphasis
        glnu:GrayLevelNonUniformity glnu_norm:GrayLevelNonUniformityNormalized
        rlnu:RunLengthNonUniformity rlnu_norm:RunLengthNonUniformityNormalized r_perc:RunPercentage
        gl_var:GrayLevelVariance rl_var:RunVariance rl_entr:RunEntropy""",
    ("glszm", "szm_{}_3D"): """sze:SmallAreaEmphasis lze:LargeAreaEmphasis
        lgze:LowGrayLevelZoneEmphasis hgze:HighGrayLevelZoneEmphasis
        szlge:SmallAreaLowGrayLevelEmphasis szhge:SmallAreaHighGrayLevelEmphasis
        lzlge:LargeAreaLowGrayLevelEmphasis lzhge:LargeAreaHighGrayLevelEmphasis
        glnu:GrayLevelNonUniformity glnu_norm:GrayLevelNonUniformityNormalized
        zsnu:SizeZoneNonUniformity zsnu_norm:SizeZoneNonUniformityNormalized z_perc:ZonePercentage
        gl_var:GrayLevelVariance zs_var:ZoneVariance zs_entr:ZoneEntropy""",
    ("gldm", "ngl_{}_3D"): """lde:SmallDependenceEmphasis hde:LargeDependenceEmphasis
        lgce:LowGrayLevelEmphasis hgce:HighGrayLevelEmphasis
        ldlge:SmallDependenceLowGrayLevelEmphasis ldhge:SmallDependenceHighGrayLevelEmphasis
        hdlge:LargeDependenceLowGrayLevelEmphasis hdhge:LargeDependenceHighGrayLevelEmphasis
        glnu:GrayLevelNonUniformity dcnu:DependenceNonUniformity
        dcnu_norm:DependenceNonUniformityNormalized gl_var:GrayLevelVariance
        dc_var:DependenceVariance dc_entr:DependenceEntropy""",
    ("ngtdm", "ngt_{}_3D"): """coarseness:Coarseness contrast:Contrast busyness:Busyness
        complexity:Complexity strength:Strength""",
}
VOXELS = 74


@pytest.mark.parametrize(("merging", "weighting"), [("avg", None), ("comb", "no_weighting")])
def test_reference_values_are_met(real_data, merging, weighting):
    folder = real_data / "ibsi"
    files = {"ct": "digital_phantom.nii.gz", "ct_mask": "digital_phantom_mask.nii.gz"}
    cohort = pd.DataFrame([{column: str(folder / name) for column, name in files.items()}])
    params = {"setting": {"binWidth": 1, "weightingNorm": weighting}}
    found = Radiomics("ct", params=params).fit_transform(cohort).iloc[0]
    reference = pd.read_csv(folder / "reference_values.csv").set_index("tag")
    for (family, pattern), pairs in TAGS.items():
        for tag, name in (pair.split(":") for pair in pairs.split()):
            value = found[f"ct_tumor_original_{family}_{name}"]
            if name == "Kurtosis":
                value -= 3
            elif name.endswith("AxisLength"):  # the IBSI takes the sample covariance
                value *= math.sqrt(VOXELS / (VOXELS - 1))
            expected = reference.loc[pattern.format(tag, merging)]
            rounded = float(f"{value:.3g}")  # the reference has three significant digits
            assert abs(rounded - expected["reference value"]) <= expected["tolerance"] + 1e-9, name
