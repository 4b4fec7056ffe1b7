"""The servers that we compare with. Each loads `pipeline.joblib` from its working folder."""
