"""The robustness explorer: attack, defend, certify and explain PyTorch image classifiers.

    import explorer as ex

    model, images = ex.load_model("cifar10-robust"), ex.load_images("cifar10-sample")
    print(ex.evaluate(model, images, eps=8 / 255))

Start with `load_model`, `load_images`, `attack` and `evaluate`, or explore in a browser with `Dashboard`.
"""

import lazy_loader

# The names in `__init__.pyi` load on first use, so this imports neither torch nor Panel.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
