"""A second device for a PyTorch that has none. It computes on the CPU, but keeps CUDA's rules on mixing
devices, and notes every operation for which a host would wait.

It rests on private parts of PyTorch, and a registered device cannot be removed. So `simulation` is for a
process of its own.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from numpy import ndarray
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "simulated"
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# PyTorch tags the operations whose answer, or its shape, depends on values. These checks lack the tag.
CHECKS = {aten._linalg_check_errors, aten._linalg_eigh}
READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}

waits = Counter()  # by the line that caused them


def _note_wait():
    frame = sys._getframe()
    while frame.f_globals["__name__"].partition(".")[0] in (__name__, "torch"):
        frame = frame.f_back
    waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1


def _is_simulated(device):
    return device is not None and torch.device(device).type == NAME


class DeviceTensor(torch.Tensor):
    """Says that it is on the device, and keeps its values in the CPU tensor `inner`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        with torch.inference_mode(inner.is_inference()):
            tensor = cls._make_wrapper_subclass(
                cls,
                inner.shape,
                inner.stride(),
                inner.storage_offset(),
                dtype=inner.dtype,
                device=f"{NAME}:0",
            )
        tensor.inner = inner.resolve_conj()
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return _run(operation, arguments, options or {})

    def __repr__(self):
        return f"DeviceTensor({self.inner})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError(f"can't convert a {NAME} tensor to numpy")
        return self.detach().cpu().numpy()


def _mapped(function, value):
    """`value` with `function` applied to every tensor in it."""
    if isinstance(value, torch.Tensor):
        return function(value)
    return [_mapped(function, part) for part in value] if isinstance(value, list | tuple) else value


def _refuse_mixing(operation, arguments, tensors):
    """A CPU tensor may meet the device's as a scalar that is only read, or as an index into one of them."""
    strangers = [tensor for tensor in tensors if not isinstance(tensor, DeviceTensor)]
    if operation.overloadpacket in INDEXING and isinstance(arguments[0], DeviceTensor):
        strangers = [tensor for tensor in strangers if not any(tensor is index for index in arguments[1])]
    if any(tensor.ndim or (tensor is tensors[0] and operation._schema.is_mutable) for tensor in strangers):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")


def _reads_values(operation, arguments, options):
    if operation.overloadpacket in INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    if options.get("output_size") is not None:
        return False
    return operation.overloadpacket in CHECKS or not READING.isdisjoint(operation.tags)


def _run(operation, arguments, options):
    if operation is aten._has_compatible_shallow_copy_type.default:  # asked before `tensor.data = other`
        return arguments[0].device == arguments[1].device
    tensors = []

    def unwrapped(tensor):
        tensors.append(tensor)
        return tensor.inner if isinstance(tensor, DeviceTensor) else tensor

    plain_arguments = _mapped(unwrapped, arguments)
    plain_options = {name: _mapped(unwrapped, value) for name, value in options.items()}
    starts_there = ends_there = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
    if options.get("device") is not None:
        ends_there, plain_options["device"] = _is_simulated(options["device"]), torch.device("cpu")
    if operation is aten.copy_.default:
        ends_there = isinstance(arguments[0], DeviceTensor)
    elif starts_there:
        _refuse_mixing(operation, arguments, tensors)
    if ends_there and options.get("generator") is not None:
        raise RuntimeError(f"Expected a generator of the device, in {operation}")
    if starts_there and (not ends_there or _reads_values(operation, arguments, options)):
        _note_wait()

    answer = operation(*plain_arguments, **plain_options)
    if not ends_there:
        return answer
    if torch.Tag.inplace_view in operation.tags:  # the wrapper's shape must change as its content's did
        with torch._C._DisableTorchDispatch(), torch._C._PreserveDispatchKeyGuard():
            torch._C._set_meta_in_tls_dispatch_include(True)
            operation(*arguments, **options)
    if operation._schema.is_mutable and isinstance(answer, torch.Tensor):
        return options.get("out", arguments[0])
    wrapped = _mapped(DeviceTensor, answer)
    return tuple(wrapped) if isinstance(answer, tuple) else wrapped


class _Operations(TorchDispatchMode):
    """Also catches operations that are given no tensor of the device, as in `zeros(3, device=...)`."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return _run(operation, arguments, options or {})


class _Functions(TorchFunctionMode):
    """Catches the few calls that PyTorch serves without dispatching an operation."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.Tensor.new_tensor:
            like, *arguments = arguments
            function, options = torch.tensor, {"dtype": like.dtype, "device": like.device} | options
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            tensor, index, *value = arguments
            parts = index if isinstance(index, tuple) else (index,)
            index = tuple(
                torch.as_tensor(part) if isinstance(part, list | ndarray) else part for part in parts
            )
            arguments = tensor, index, *value
        from_numbers = function in (torch.tensor, torch.as_tensor) and not torch.is_tensor(arguments[0])
        if from_numbers and _is_simulated(options.get("device")):
            return function(*arguments, **options | {"device": "cpu"}).to(options["device"])
        answer = function(*arguments, **options)
        if function == torch.Tensor.data.__set__ and isinstance(arguments[0], DeviceTensor):
            arguments[0].inner = arguments[1].inner
        return answer


@cache
def _registered():
    _setup_privateuseone_for_python_backend(NAME)
    return torch.device(NAME, 0)


@contextmanager
def simulation():
    """Gives the device, which works until the block ends."""
    device = _registered()
    with _Functions(), _Operations(), torch.autograd.set_multithreading_enabled(False):
        yield device
