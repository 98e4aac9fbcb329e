#!/usr/bin/env python3
"""Writes catalogue.json from two public data sets, fetched with `npm` and `pip`.

Models, windows, thinking levels and prices are from the model data of `@earendil-works/pi-ai` (MIT).
Where it gives the point at which a higher price starts in place of the window, the window is from
`model_prices_and_context_window.json` of `litellm` (MIT). To update, raise the versions and run this.
"""

import json
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

PI_AI = "@earendil-works/pi-ai@1.11.0"
LITELLM = "litellm==1.115.1"
PROVIDERS = ("anthropic", "openai")
PRICES = ("input", "output", "cacheRead", "cacheWrite")
# OpenAI's windows of these sizes are divided: the input may not use the output's share.
DIVIDED_WINDOWS = (400_000, 1_050_000)
# pi's name for each level, and whether a model has it if its map is silent.
LEVELS = {"off": True, "minimal": True, "low": True, "medium": True, "high": True, "xhigh": False, "max": False}
DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")

Json = dict[str, Any]


def pi_models(folder: Path) -> list[Json]:
    subprocess.run(["npm", "pack", "--silent", PI_AI], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    models: list[Json] = []
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        for provider in PROVIDERS:
            data = package.extractfile(f"package/dist/providers/data/{provider}.json")
            assert data, f"{PI_AI} has no data for {provider}"
            models += [model for by_id in json.load(data).values() for model in by_id.values()]
    return [model for model in models if model["type"] == "chat" and not DATE.search(model["id"])]


def litellm_models(folder: Path) -> Json:
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:", LITELLM]
    subprocess.run(download, cwd=folder, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        models: Json = json.loads(wheel.read("litellm/model_prices_and_context_window_backup.json"))
    return models


def window(model: Json, litellm: Json) -> Json:
    size = model["contextWindow"]
    is_price_step = any(tier["inputTokensAbove"] == size for tier in model["cost"].get("tiers", []))
    if is_price_step:
        size = litellm[model["id"]]["max_input_tokens"]
    if model["provider"] == "openai" and size in DIVIDED_WINDOWS:
        return {"window": size - model["maxTokens"], "inputOnly": True}
    return {"window": size, "inputOnly": is_price_step}


def thinking_levels(model: Json) -> list[str]:
    mapped = model.get("thinkingLevelMap") or {}
    levels = [level for level, by_default in LEVELS.items() if model["reasoning"] and mapped.get(level, by_default)]
    return ["none" if level == "off" else level for level in levels]


def prices(cost: Json) -> Json:
    """US dollars for a million tokens. A tier's prices apply to a request with more input than it names."""
    tiers = [{key: tier[key] for key in ("inputTokensAbove", *PRICES)} for tier in cost.get("tiers", [])]
    return {key: cost[key] for key in PRICES} | ({"tiers": tiers} if tiers else {})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        models, litellm = pi_models(Path(folder)), litellm_models(Path(folder))
    lines: dict[str, list[str]] = {}
    for model in sorted(models, key=lambda model: (model["provider"], model["id"])):
        listing = window(model, litellm) | {
            "maxOutput": model["maxTokens"],
            "thinking": thinking_levels(model),
            "prices": prices(model["cost"]),
        }
        lines.setdefault(urlparse(model["baseUrl"]).netloc, []).append(f'    "{model["id"]}": {json.dumps(listing)}')
    # One model a line keeps an update's diff readable.
    hosts = [f'  "{host}": {{\n' + ",\n".join(listed) + "\n  }" for host, listed in lines.items()]
    Path(__file__).with_name("catalogue.json").write_text("{\n" + ",\n".join(hosts) + "\n}\n")


if __name__ == "__main__":
    main()
