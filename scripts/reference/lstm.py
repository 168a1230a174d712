"""The LSTM language model as a PyTorch user would write them."""

from collections import Counter
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor] | None

# hidden size, window, dropout, init scale
PRESETS = {"small": (200, 20, 0.0, 0.1), "medium": (650, 35, 0.5, 0.05)}
CLIP = 5.0


class LanguageModel(nn.Module):
    def __init__(
        self, vocabulary: int, hidden: int, dropout: float, init_scale: float, layers: int = 2
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, hidden)
        self.dropout = nn.Dropout(dropout)
        self.lstm = nn.LSTM(hidden, hidden, layers, dropout=dropout if layers > 1 else 0)
        self.fc = nn.Linear(hidden, vocabulary)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -init_scale, init_scale)

    def forward(self, words: Tensor, targets: Tensor | None, state: State) -> tuple[Tensor, State]:
        """The loss summed over time, or without targets the logits; and the state to carry.

        Words are window x batch.
        """
        outputs, (hidden, cell) = self.lstm(self.dropout(self.embedding(words)), state)
        logits, state = self.fc(self.dropout(outputs)), (hidden.detach(), cell.detach())
        if targets is None:
            return logits, state
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum")
        return loss / words.size(1), state


def numbered(*texts: str) -> tuple[list[Tensor], int]:
    """Each text's words by how common they are in the first, and the size of that vocabulary."""
    streams = [[word for line in text.splitlines() for word in [*line.split(), "<eos>"]] for text in texts]
    numbers = {word: rank for rank, (word, _) in enumerate(Counter(streams[0]).most_common())}
    unknown = numbers.setdefault("<unk>", len(numbers))
    return [torch.tensor([numbers.get(word, unknown) for word in stream]) for stream in streams], len(numbers)


def windows(words: Tensor, batch: int, window: int) -> Iterator[tuple[Tensor, Tensor]]:
    columns = words[: len(words) // batch * batch].view(batch, -1).t().contiguous()
    for first in range(0, len(columns) - window, window):
        yield columns[first : first + window], columns[first + 1 : first + window + 1]


def carrying_state(model: nn.Module) -> Callable[..., Tensor]:
    """The loss of each window in turn, from an empty state."""
    state: State = None

    def loss_of(words: Tensor, targets: Tensor | None = None) -> Tensor:
        nonlocal state
        loss: Tensor
        loss, state = model(words, targets, state)
        return loss

    return loss_of
