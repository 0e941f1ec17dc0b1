import os
import sys

import lit.formats

config.name = "cthreads"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".py", ".test"]
config.excludes = ["lit.cfg.py", "test_lit.py", "fork_server.py", "__pycache__"]
config.test_source_root = os.path.dirname(__file__)
project = os.path.dirname(os.path.dirname(config.test_source_root))
config.test_exec_root = lit_config.params.get("output", os.path.join(project, "build", "lit"))
tools = [os.path.join(folder, "cmeel.prefix", "bin") for folder in sys.path]
tools = [*filter(os.path.isdir, tools), os.path.dirname(sys.executable), os.environ["PATH"]]
if "commands" in lit_config.params:  # see fork_server.py
    tools.insert(0, lit_config.params["commands"])
config.environment["PATH"] = os.pathsep.join(tools)
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
