"""Where each built-in plugin lives, so that naming one imports only that one."""

BUILTIN_PLUGINS = {
    "extractor": {
        "clinical": "radmil.extractors.clinical:Clinical",
        "feature_files": "radmil.extractors.feature_files:FeatureFiles",
        "fiber_stats": "radmil.extractors.fiber_stats:FiberStats",
        "paired_tiles": "radmil.extractors.paired_tiles:PairedTiles",
        "radiomics": "radmil.extractors.radiomics:Radiomics",
        "slices": "radmil.extractors.slices:Slices",
        "super_resolution": "radmil.extractors.super_resolution:SuperResolution",
        "slide_tiles": "radmil.extractors.slide_tiles:SlideTiles",
    },
    "encoder": {
        name: f"radmil.nn.encoder_catalog:{name}"
        for name in ("densenet201", "maxvit", "resnet18", "resnet101", "uni", "vgg19")
    },
    "aggregator": {
        "attention": "radmil.aggregators.attention:Attention",
        "cross_modal": "radmil.aggregators.cross_modal:CrossModalAttention",
        "gated_attention": "radmil.aggregators.attention:gated_attention",
        "instance_scorer": "radmil.aggregators.instance_scorer:InstanceScorer",
        "plh": "radmil.aggregators.histogram:LikelihoodHistogram",
        "summary_stats": "radmil.aggregators.summary:SummaryStats",
        "tfidf": "radmil.aggregators.tfidf:TfidfWords",
        "transformer": "radmil.aggregators.transformer:TransformerCLS",
    },
    "selector": {
        "correlation": "radmil.selection.correlation:CorrelationFilter",
        "icc": "radmil.selection.icc:ICCFilter",
        "lasso": "radmil.selection.lasso:LassoSelector",
        "mrmr": "radmil.selection.mrmr:MRMR",
        "radiomics_selection": "radmil.selection.chain:radiomics_selection",
        "regions": "radmil.selection.regions:RegionFilter",
        "standardize": "radmil.selection.standardize:Standardize",
        "univariate": "radmil.selection.univariate:UnivariateFilter",
    },
    "head": {
        "cox": "radmil.heads.cox:Cox",
        "ensemble": "radmil.heads.ensemble:Ensemble",
        "inner_choice": "radmil.heads.inner_choice:InnerChoice",
        "mil_classifier": "radmil.heads.mil_classifier:MILClassifier",
        "mil_regressor": "radmil.heads.mil_regressor:MILRegressor",
        "mil_survival": "radmil.heads.mil_survival:MILSurvival",
        "nomogram": "radmil.heads.nomogram:Nomogram",
        "ridge": "radmil.heads.ridge:ridge",
        "signature": "radmil.heads.signature:Signature",
        "tuned_classifier": "radmil.heads.tuned:TunedClassifier",
        **{
            name: f"radmil.heads.tuned:{name}"
            for name in ("extra_trees", "lightgbm", "logistic", "random_forest", "svm", "xgboost")
        },
    },
    "study": {
        "fiber_baseline": "radmil.studies.fiber_study:fiber_baseline",
        "hibrid": "radmil.studies.hibrid_study:hibrid",
        "mpmrecnet": "radmil.studies.mpmrecnet_study:mpmrecnet",
        "peritumoral_radiomics": "radmil.studies.peritumoral:peritumoral_radiomics",
        "rectal_pni": "radmil.studies.rectal:rectal_pni",
        "slice_mil": "radmil.studies.rectal_slices:slice_mil",
    },
}
