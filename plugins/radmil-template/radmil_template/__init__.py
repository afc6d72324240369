"""A radmil plugin of each kind. Naming them as text puts off each import until its first use."""

from radmil import register

__version__ = "0.1.0"

register("extractor", "tumor_intensity")("radmil_template.tables:TumorIntensity")
register("aggregator", "top_mean")("radmil_template.tables:TopMean")
register("head", "nearest_mean")("radmil_template.tables:NearestMean")
register("encoder", "colour_grid")("radmil_template.networks:colour_grid")
register("aggregator", "soft_maximum")("radmil_template.networks:SoftMaximum")
