"""A torch device for machines that have none. Its tensors hold real values on the CPU, and it is as strict as MPS.

Importing this registers it for the rest of the process, so the tests that use it get a process of their own.
"""

import collections
import threading

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

backend_registration._setup_privateuseone_for_python_backend("standin")
torch.__future__.set_swap_module_params_on_conversion(True)  # `to` keeps the parameters, as on a real device.
DEVICE = torch.device("standin", 0)
aten = torch.ops.aten
_LACKING = ("_embedding_bag", "_foreach_norm")


class Log:
    """What the device was asked for since the last `clear`."""

    @classmethod
    def clear(cls):
        cls.syncs, cls.uploaded, cls.threads = 0, 0, set()
        cls.shapes = collections.defaultdict(set)  # of each operation's arguments


Log.clear()


def check_supported(operation, tensors):
    name = operation.__name__
    lacking = name.startswith(_LACKING) or any(each.dtype == torch.float64 for each in tensors)
    if lacking or (name.startswith("scatter_reduce") and not tensors[0].is_floating_point()):
        raise NotImplementedError(f"the stand-in device has no {name} for {[each.dtype for each in tensors]}")
    may_mix = operation in (aten.copy_.default, aten.index.Tensor)
    if not may_mix and any(not isinstance(each, OnDevice) and each.ndim for each in tensors):
        raise RuntimeError(f"{name} expected all tensors to be on the same device")


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.held = values
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("copy the tensor to the host first")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        check_supported(operation, tensors)
        leaves = (kwargs.pop("device", None) or DEVICE).type == "cpu"
        if operation == aten.copy_.default:
            leaves = not isinstance(args[0], OnDevice)
            Log.uploaded += 0 if isinstance(args[1], OnDevice) else args[1].nbytes
        elif not operation.is_view:
            Log.shapes[operation].add(tuple(each.shape for each in tensors))
        Log.syncs += leaves or operation in (aten._local_scalar_dense.default, aten.nonzero.default)
        Log.threads.add(threading.current_thread().name)
        given = {id(each.held): each for each in tensors if isinstance(each, OnDevice)}
        args, kwargs = tree_map(lambda each: each.held if isinstance(each, OnDevice) else each, (args, kwargs))

        def wrapped(result):
            if leaves or not isinstance(result, torch.Tensor):
                return result
            return given[id(result)] if id(result) in given and not operation.is_view else OnDevice(result)

        return tree_map(wrapped, operation(*args, **kwargs))


def factory(operation):
    def make(*args, **kwargs):
        return OnDevice(operation(*args, **kwargs | {"device": torch.device("cpu")}))

    return make


LIBRARY = torch.library.Library("aten", "IMPL")
for each in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default):
    LIBRARY.impl(each, factory(each), "PrivateUse1")
LIBRARY.impl(aten._copy_from.default, lambda source, target, *_: target.held.copy_(source), "PrivateUse1")
