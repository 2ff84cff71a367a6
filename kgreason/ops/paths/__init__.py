"""The stock path network as compiled loops. `kgreason.models.paths.network` is its tensor form."""
