"""Results as netCDF files, written whole or not at all."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xarray as xr

from jaxbandits.components.errors import RefusalError
from jaxbandits.results.dataset import FORMAT_VERSION
from jaxbandits.system.storage import PathLike, write_whole


def write_one(data: xr.Dataset, path: PathLike) -> None:
    _write(xr.DataTree(_storable(data)), path)


def write_several(results: Mapping[str, xr.Dataset], path: PathLike) -> None:
    """Each in a group of its own, since their sweeps may differ. Any text may be a name."""
    groups = {f"policy_{n}": _storable(data) for n, data in enumerate(results.values())}
    index = xr.Dataset(
        {"group": ("policy", np.array(list(groups), object))},
        {"policy": np.array(list(results), object)},
        {"format_version": FORMAT_VERSION},
    )
    _write(xr.DataTree.from_dict({"/": index, **groups}), path)


def read(path: PathLike) -> xr.Dataset | dict[str, xr.Dataset]:
    path = Path(path).expanduser()
    with path.open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf") as tree:
                tree.load()
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise RefusalError(f"{path} is damaged, or is not a saved result: {error}") from error
    version = tree.attrs.get("format_version")
    if version is None:
        raise RefusalError(f"{path} is a netCDF file, but not a result that jaxbandits saved.")
    if version > FORMAT_VERSION:
        raise RefusalError(f"{path} has format version {version}: upgrade jaxbandits to read it.")
    if not tree.children:
        return _restored(tree)
    names = zip(tree.dataset["policy"].values, tree.dataset["group"].values, strict=True)
    return {str(name): _restored(tree.children[str(group)]) for name, group in names}


def _write(tree: xr.DataTree, path: PathLike) -> None:
    # Built in memory, because HDF5 can crash the interpreter when a disk fills under it.
    write_whole(path, tree.to_netcdf(engine="h5netcdf"))


def _storable(data: xr.Dataset) -> xr.Dataset:
    data = data.copy()
    for variable in data.data_vars.values():
        # So that a damaged file cannot give wrong numbers. HDF5 has no checksum for a scalar.
        variable.encoding = {"fletcher32": variable.ndim > 0}
    return data


def _restored(node: xr.DataTree) -> xr.Dataset:
    data = node.to_dataset(inherit=False).drop_encoding()
    data.attrs = {k: v.item() if isinstance(v, np.generic) else v for k, v in data.attrs.items()}
    return data
