import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# TensorFlow leaves oneDNN off on many CPUs, and the baselines' products are then slow.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
