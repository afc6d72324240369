"""The radiomics engine, whose values equal PyRadiomics'."""
