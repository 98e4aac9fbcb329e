"""Installs, once, what the opt-in tests need. It is kept in the user's cache folder."""

import re
import shutil
import subprocess
import sys
import threading

import pytest
from support.agents import CACHE
from support.daemon import ROOT

# The small model seldom ends a reply unless repeating itself costs it, and ending is made likelier.
SAMPLING = ["--temp", "0", "--repeat-penalty", "1.3", "--repeat-last-n", "256", "--logit-bias", "2+5", "-n", "200"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def small_model():
    model, script = CACHE / "small.gguf", ROOT.parent / "shared/tools/small_model.py"
    if not model.exists():
        if not script.exists():
            pytest.skip("../shared is absent")
        python, draft = CACHE / "gguf/bin/python", model.with_suffix(".draft")
        subprocess.run([sys.executable, "-m", "venv", CACHE / "gguf"], check=True)
        subprocess.run([python, "-m", "pip", "install", "gguf", "huggingface_hub", "numpy", "safetensors"], check=True)
        subprocess.run([python, script, draft], check=True)
        draft.replace(model)
    return model


@pytest.fixture(scope="session")
def llama(small_model, tmp_path_factory):
    """The address of llama.cpp's server, with a window of 4,096 tokens."""
    server = CACHE / "llama/bin/llama-server"
    if not server.exists():
        create = ["create", "-y", "-p", CACHE / "llama", "-c", "conda-forge", "llama.cpp=*=cpu*"]
        subprocess.run([program("micromamba"), *create], check=True)
    # Nearly twice as fast.
    model = tmp_path_factory.mktemp("model") / "small.gguf"
    subprocess.run(
        [server.with_name("llama-quantize"), small_model, model, "Q8_0", "1"], check=True, capture_output=True
    )
    command = [server, "-m", model, "--host", "127.0.0.1", "--port", "0", "-c", "4096", "-np", "1", "-t", "1"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    with subprocess.Popen([*command, *SAMPLING], **output) as process:
        try:
            ready = (re.search(r"listening on (http://[\d.:]+)", line) for line in process.stdout)
            url = next(filter(None, ready))[1]
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield url
        finally:
            process.kill()
