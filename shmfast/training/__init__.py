"""Training a network on a user's recordings. All but the settings need PyTorch."""
