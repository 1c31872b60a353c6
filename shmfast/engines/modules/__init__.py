"""From a PyTorch module to an engine, and the engine as a module. All of it needs PyTorch."""
