"""`shmfast serve`: repairs and diagnoses sensors' MQTT topics. docs/service.md is its manual.

A message goes from `broker` to `pipeline`, which decodes it with `cpsens`, has `alignment` put the
channels side by side, and repairs them. `periods` diagnoses, and `running` ties them together.
"""
