"""PyRadiomics' feature names. Kernels return their values in the order given here."""


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


FEATURES = {
    "shape": _names("""
        Elongation Flatness LeastAxisLength MajorAxisLength Maximum2DDiameterColumn
        Maximum2DDiameterRow Maximum2DDiameterSlice Maximum3DDiameter MeshVolume MinorAxisLength
        Sphericity SurfaceArea SurfaceVolumeRatio VoxelVolume
        Compactness1 Compactness2 SphericalDisproportion"""),
    "shape2D": _names("""
        Elongation MajorAxisLength MaximumDiameter MeshSurface MinorAxisLength Perimeter
        PerimeterSurfaceRatio PixelSurface Sphericity SphericalDisproportion"""),
    "firstorder": _names("""
        10Percentile 90Percentile Energy Entropy InterquartileRange Kurtosis Maximum
        MeanAbsoluteDeviation Mean Median Minimum Range RobustMeanAbsoluteDeviation
        RootMeanSquared Skewness TotalEnergy Uniformity Variance StandardDeviation"""),
    "glcm": _names("""
        Autocorrelation ClusterProminence ClusterShade ClusterTendency Contrast Correlation
        DifferenceAverage DifferenceEntropy DifferenceVariance Id Idm Idmn Idn Imc1 Imc2
        InverseVariance JointAverage JointEnergy JointEntropy MCC MaximumProbability SumAverage
        SumEntropy SumSquares"""),
    "gldm": _names("""
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance
        LowGrayLevelEmphasis HighGrayLevelEmphasis
        DependenceNonUniformity DependenceNonUniformityNormalized DependenceVariance
        SmallDependenceEmphasis LargeDependenceEmphasis
        SmallDependenceLowGrayLevelEmphasis SmallDependenceHighGrayLevelEmphasis
        LargeDependenceLowGrayLevelEmphasis LargeDependenceHighGrayLevelEmphasis
        DependenceEntropy DependencePercentage"""),
    "glrlm": _names("""
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance
        LowGrayLevelRunEmphasis HighGrayLevelRunEmphasis
        RunLengthNonUniformity RunLengthNonUniformityNormalized RunVariance
        ShortRunEmphasis LongRunEmphasis
        ShortRunLowGrayLevelEmphasis ShortRunHighGrayLevelEmphasis
        LongRunLowGrayLevelEmphasis LongRunHighGrayLevelEmphasis
        RunEntropy RunPercentage"""),
    "glszm": _names("""
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance
        LowGrayLevelZoneEmphasis HighGrayLevelZoneEmphasis
        SizeZoneNonUniformity SizeZoneNonUniformityNormalized ZoneVariance
        SmallAreaEmphasis LargeAreaEmphasis
        SmallAreaLowGrayLevelEmphasis SmallAreaHighGrayLevelEmphasis
        LargeAreaLowGrayLevelEmphasis LargeAreaHighGrayLevelEmphasis
        ZoneEntropy ZonePercentage"""),
    "ngtdm": _names("Busyness Coarseness Complexity Contrast Strength"),
}

ONLY_BY_NAME = {
    "shape": _names("Compactness1 Compactness2 SphericalDisproportion"),
    "shape2D": _names("SphericalDisproportion"),
    "firstorder": _names("StandardDeviation"),
}
"""Features that repeat others, and are computed only when a parameter file names them."""

WITHDRAWN = {
    "glcm": _names("Dissimilarity Homogeneity1 Homogeneity2 SumVariance"),
    "gldm": _names("GrayLevelNonUniformityNormalized DependencePercentage"),
}
"""Names for which PyRadiomics gives no value."""


def default_features(family: str) -> tuple[str, ...]:
    """A class's features, in the order of PyRadiomics' columns."""
    left_out = (*ONLY_BY_NAME.get(family, ()), *WITHDRAWN.get(family, ()))
    kept = (name for name in FEATURES[family] if name not in left_out)
    return tuple(sorted(kept, key=lambda name: f"{name}FeatureValue"))
