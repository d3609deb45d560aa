"""Changes to a graph as it goes into a batch: pass one, or a list, as `transform`.

Each is a callable `(graph, rng) -> Graph` that pickles, and leaves its argument alone.
"""

from keras_gdl.transforms.center import Center
from keras_gdl.transforms.jitter import Jitter
from keras_gdl.transforms.random_crop import RandomCrop
from keras_gdl.transforms.random_dropout import RandomDropout
from keras_gdl.transforms.random_flip import RandomFlip
from keras_gdl.transforms.random_rotation import RandomRotation
from keras_gdl.transforms.random_scale import RandomScale
from keras_gdl.transforms.random_warp import RandomWarp

__all__ = [
    "Center",
    "Jitter",
    "RandomCrop",
    "RandomDropout",
    "RandomFlip",
    "RandomRotation",
    "RandomScale",
    "RandomWarp",
]
