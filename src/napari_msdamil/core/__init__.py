"""What every other part uses: maps, progress, atomic writes and errors."""
