"""Fine-tuning an ImageNet network, for one class per image or for several flags."""
