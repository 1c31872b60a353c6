"""`shmfast serve`: repairs and diagnoses sensors' MQTT topics. docs/service.md is its manual.

`running` takes a message from `broker`, writes it to `spool`, and gives it to `pipeline`. There
`inputs` decodes it, `alignment` adds it to a channel's `series` on the common `timeline`,
`repairer` fills the rows, and `outputs` publishes each channel. `periods` diagnoses.
"""
