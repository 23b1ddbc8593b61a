"""A module to preload, with one of each kind of random generator."""

import random

import numpy as np

random.seed(1)
np.random.seed(2)
own, modern, legacy = random.Random(3), np.random.default_rng(4), np.random.RandomState(5)
legacy.normal()  # It keeps a second one for the next call.


def draw():
    generators = [random, np.random, own, modern, modern.spawn(1)[0]]
    return [legacy.normal(), legacy.random(), *(it.random() for it in generators)]
