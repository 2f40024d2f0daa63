def with_scenes(sources, sets, scenes, dask):
    return sets
