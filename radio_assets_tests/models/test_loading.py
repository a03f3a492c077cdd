import os
import subprocess
import sys


def test_importing_bitsandbytes_does_not_reach_for_hub_kernels(tmp_path):
    called = tmp_path / "called"
    script = f"""
import sys, types
from radio_assets.models.loading import import_bitsandbytes
spy = sys.modules["kernels"] = types.ModuleType("kernels")
spy.get_kernel = lambda *args, **options: open({str(called)!r}, "w")
import_bitsandbytes()
assert sys.modules["kernels"] is spy
"""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    assert not called.exists()
