"""torchvision and PIL: images, transforms, data sets and ready-made models."""
