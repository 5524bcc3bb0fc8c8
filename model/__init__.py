"""The network, its training, bundles and evaluation. Needs only torch, numpy, pyarrow, safetensors."""
