"""NCCL's errors, in the shape that torch gives them. No NCCL runs here."""

import pytest
from torch.distributed import DistBackendError

from dgl_gahne.runtime.failures import explain

HEAD = (
    "NCCL error in: NCCLUtils.cpp:94, unhandled system error, NCCL version 2.21.5\n"
    "ncclSystemError: System call failed.\nLast error:\n"
)
SEGMENT = "Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)"


@pytest.mark.parametrize(
    ("cause", "fix"),
    [
        (f"{SEGMENT}, error: No space left on device (28)", "--shm-size"),
        (SEGMENT, "--shm-size"),
        ("Bootstrap : no socket interface found", "NCCL_SOCKET_IFNAME"),
        ("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000", "its own GPU"),
        ("Call to ibv_reg_mr failed with error Cannot allocate memory", "memlock"),
        ("Cuda failure 2 'out of memory'", "sampling.batch_size"),
        ("socketProgress: Connection closed by remote peer", "Another rank has gone"),
        ("something new", "NCCL_DEBUG=INFO"),
    ],
)
def test_nccls_own_cause_is_shown_with_its_fix(cause, fix):
    message = explain(DistBackendError(f"{HEAD}{cause}\nException raised from x\nframe #0"))
    assert f"({cause})" in message and fix in message


def test_without_a_last_error_nccls_general_one_is_shown():
    assert "(ncclSystemError: System call failed.)" in explain(DistBackendError(HEAD))
