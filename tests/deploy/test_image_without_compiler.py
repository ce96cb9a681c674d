"""The image has no C compiler, so torch must not compile operators as it runs."""

from tests.deploy import compose


def test_torchs_triton_operators_are_turned_off():
    assert ("ENV", "TORCH_DISABLE_NATIVE_JIT=1") in compose.dockerfile()
