"""The program that evaluates Jsonnet. It opens no file of the repository, but asks its parent for each import.

It runs alone, without crdgate on its path, so that it starts quickly.
"""

import base64
import importlib
import json
import sys
from typing import Any


def _ask(question: object) -> Any:
    print(f"?{json.dumps(question)}", flush=True)
    return json.loads(sys.stdin.buffer.readline())


def _import(folder: str, name: str) -> tuple[str, bytes]:
    """It never raises, since the binding garbles the message. Instead the parent ends this process."""
    path, content = _ask([folder, name])
    return path, base64.b64decode(content)


def main() -> None:
    sys.path.append(sys.argv[1])
    binding = importlib.import_module("_gojsonnet")
    try:
        output = binding.evaluate_snippet(**_ask(None), import_callback=_import)
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(output.encode())


if __name__ == "__main__":
    main()
