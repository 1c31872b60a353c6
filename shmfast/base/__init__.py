"""What every layer uses: errors, argument checks, atomic writes, timers and the version."""
