"""What every layer uses: errors, argument checks, atomic writes, threads, timers, progress."""
