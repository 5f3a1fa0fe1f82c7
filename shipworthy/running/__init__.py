"""Running an eval file: a server to run it on, the experiments, the verdict and the reports."""
