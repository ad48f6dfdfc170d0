"""The sandbox "ramet" for Inspect AI, which needs the extra `inspect`.

Start reading at _sandbox.py, which has the methods that Inspect calls.
"""

from ramet.inspect._config import RametConfig
from ramet.inspect._sandbox import RametSandbox
from ramet.inspect._steps import Step, steps

__all__ = ["RametConfig", "RametSandbox", "Step", "steps"]
