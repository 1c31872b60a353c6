"""The two networks in plain, trainable PyTorch: the definition that every engine must match."""
