"""Times the same step with PyTorch's nn.LSTM: `python -m benchmarks.lstm_torch`.

Run it from the repository's root, in an environment of its own that has PyTorch.
"""

import torch

from benchmarks.lstm_timing import (
    LAYERS,
    LEARNING_RATE,
    VOCABULARY,
    parse_arguments,
    random_windows,
)
from benchmarks.torch_timing import DEVICE, autocast, report


def main() -> None:
    args = parse_arguments(__doc__)
    embed = torch.nn.Embedding(VOCABULARY, args.units)
    lstm = torch.nn.LSTM(args.units, args.units, LAYERS)
    dense = torch.nn.Linear(args.units, VOCABULARY)
    network = torch.nn.ModuleList([embed, lstm, dense]).to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    ids = torch.tensor(random_windows(args.batch_size), device=DEVICE).T.contiguous()

    def step() -> None:
        optimizer.zero_grad()
        with autocast():
            logits = dense(lstm(embed(ids[:-1]))[0])
        torch.nn.functional.cross_entropy(
            logits.float().flatten(0, 1), ids[1:].flatten()
        ).backward()
        optimizer.step()

    report(step, args.steps, args.batch_size)


if __name__ == "__main__":
    main()
