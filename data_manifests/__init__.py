"""Facts as plain JSON data. Read them with `gazeprep.manifests.load`."""
