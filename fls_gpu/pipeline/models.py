"""Whether a model suits an archive or a run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from fls_gpu import schema
from fls_gpu.config import Config, load_config
from fls_gpu.errors import ModelError
from fls_gpu.store.archive import Archive, Location
from fls_gpu.store.runs import Run

if TYPE_CHECKING:
    from fls_gpu.classifiers import Model
    from fls_gpu.cnn import Network

AnyModel: TypeAlias = "Model | Network"
SITE = {"segment.exclude": [], "segment.start_bin": 0}  # these belong to a place, not to a model
INCIDENTAL = (*SITE, "features.extra")


def as_model(model: "AnyModel | Location") -> AnyModel:
    """A classifier or a network, read from its file if need be."""
    from fls_gpu.classifiers import Model, load_model
    from fls_gpu.cnn import Network

    if isinstance(model, Model | Network):
        return model
    loaded: AnyModel = load_model(str(model), network=Network.from_contents)
    return loaded


def model_settings(run: Run) -> dict[str, Any]:
    """What a model trained on this run's segments records about them."""
    dtypes = sorted({group.setting.dtype for group in run.archive.groups})
    return {"config": run.record["settings"], "dtypes": dtypes}


def elsewhere(settings: Mapping[str, Any] | None) -> Config:
    """Recorded settings, or the default ones, for use at another site."""
    return load_config(Config.model_validate(settings) if settings else "default", SITE)


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """The settings in which two runs differ so that their features cannot be compared."""
    return [
        f"{section}.{key}"
        for section, values in ours.items()
        for key, value in values.items()
        if theirs.get(section, {}).get(key) != value and f"{section}.{key}" not in INCIDENTAL
    ]


def checked(archive: Archive, model: "AnyModel | None") -> Archive:
    """The archive, if its units and sample types are those that the model learned."""
    if model is None:
        return archive
    for group in archive.groups:
        model.check(group.geometry.unit, schema.TRAINABLE)
        dtypes = model.settings.get("dtypes", [group.setting.dtype])
        if group.setting.dtype not in dtypes:
            raise ModelError(
                f"The model learned intensities from {' and '.join(dtypes)} samples, but "
                f"{archive.name} has {group.setting.dtype} ones. Train on data of the same type."
            )
    return archive
