"""Names each sensor's fault, hour by hour. Nothing here needs PyTorch."""
