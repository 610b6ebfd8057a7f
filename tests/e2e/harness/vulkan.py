"""Runs programs on Mesa's software drivers, with a display if they need one."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from .process import wait_until

VALIDATION = "VK_LAYER_KHRONOS_validation"
VALIDATION_SETTINGS = """
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
khronos_validation.report_flags = error,warn,info
khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
"""


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


class Gpu:
    """Runs programs on lavapipe. `fake` holds words for tests/mocks/vulkan_device.c."""

    def __init__(self, rv):
        self.rv = rv
        drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
        if (
            not drivers
            or not (rv.rearview.parent / "runtime/vulkan/VkLayer_rearview.json").exists()
        ):
            pytest.skip("needs lavapipe, and a build with the Vulkan layer")
        (rv.folder / "vk_layer_settings.txt").write_text(VALIDATION_SETTINGS)
        self.env = {"VK_ICD_FILENAMES": ":".join(map(str, drivers)), "LP_NUM_THREADS": "2"}

    def open_display(self):
        need("Xvfb")
        need("vkcube")
        screen = "-screen", "0", "64x64x24"
        server = self.rv.spawn("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", *screen)
        wait_until(lambda: "\n" in server.stdout, "the display's number")
        self.env["DISPLAY"] = ":" + server.stdout.strip()
        self.server = server

    def variables(self, fake=None, validate=True):
        layers = [VALIDATION] if validate else []
        env = dict(self.env)
        if fake is not None:
            layer = {
                "name": "VK_LAYER_TEST_device",
                "type": "GLOBAL",
                "library_path": str(self.rv.mock("vulkan_device")),
                "api_version": "1.3.0",
                "implementation_version": "1",
                "description": "",
            }
            manifest = {"file_format_version": "1.1.2", "layer": layer}
            (self.rv.folder / "layers").mkdir(exist_ok=True)
            (self.rv.folder / "layers/device.json").write_text(json.dumps(manifest))
            layers.insert(0, layer["name"])
            env |= {"VK_ADD_LAYER_PATH": self.rv.folder / "layers", "FAKE_GPU": fake}
        return env | {"VK_INSTANCE_LAYERS": ":".join(layers)}

    def record(self, *command, options=(), fake=None, validate=True, allowed=frozenset()):
        env = self.variables(fake, validate)
        recording = self.rv.record("--vulkan", "-F", "50", *options, "--", *command, env=env)
        assert not validate or complaints(recording.recorder) <= allowed, recording.recorder.stdout
        return recording

    def scenario(self, name):
        return self.rv.program("vulkan_work", "-O0", "-lvulkan"), name

    def run(self, *command, fake=None, validate=False):
        """Without Rearview."""
        env = self.variables(fake, validate)
        return self.rv.spawn(*command, env=env, stdin=subprocess.DEVNULL).wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        # Killed outright, it would leave its socket in /tmp.
        if hasattr(self, "server"):
            self.server.signal(15).wait(None)


def complaints(process):
    assert "Khronos Validation Layer Active" in process.stdout
    return set(re.findall(r"Validation (?:Error|Warning): \[ (\S+) \]", process.stdout))
