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
    report,
)


def main() -> None:
    args = parse_arguments(__doc__)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    embed = torch.nn.Embedding(VOCABULARY, args.units)
    lstm = torch.nn.LSTM(args.units, args.units, LAYERS)
    dense = torch.nn.Linear(args.units, VOCABULARY)
    network = torch.nn.ModuleList([embed, lstm, dense]).to(device)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    ids = torch.tensor(random_windows(args.batch_size), device=device).T.contiguous()

    def step() -> None:
        optimizer.zero_grad()
        outputs, _ = lstm(embed(ids[:-1]))
        loss = torch.nn.functional.cross_entropy(dense(outputs).flatten(0, 1), ids[1:].flatten())
        loss.backward()
        optimizer.step()
        if device.type == "cuda":
            torch.cuda.synchronize()

    report(step, args.steps)


if __name__ == "__main__":
    main()
