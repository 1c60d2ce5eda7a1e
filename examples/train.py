"""A training script with four mistakes, for torchlint to find."""

import torch
from model import Classifier
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

device = "cuda" if torch.cuda.is_available() else "cpu"
prepare = transforms.Compose([transforms.Resize((36, 36)), transforms.ToTensor()])
loader = DataLoader(datasets.CIFAR10("data", transform=prepare), batch_size=64)

model = Classifier(classes=10)
optimizer = torch.optim.Adagrad(model.parameters())
model.to(device)
if torch.cuda.device_count() > 1:
    model = nn.DataParallel(model)
print(model.describe())

for images, labels in loader:
    scores = model(images.to(device))
    loss = nn.functional.cross_entropy(scores, labels.to(device))
    loss.backward()
    optimizer.step()
