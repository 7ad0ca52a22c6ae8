"""The tabular paper's own recipe: a pretrained BERT-family encoder with a new embedding layer.

Optional, because it needs `transformers` and downloads the model:

    python -m benchmarks.quality.records_bert distilbert/distilbert-base-uncased
"""

import timeit
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor, nn
from transformers import AutoModel

import edgead
from benchmarks.quality.__main__ import PAGE, fill
from benchmarks.quality.harness import Run, markdown, timed
from benchmarks.quality.records_detection import our_verdicts
from benchmarks.quality.records_tables import Split, paper_splits
from edgead.data.atomic import replacing
from edgead_export.evaluation.measures import point_measures
from edgead_export.records.learning import anomaly_weight
from edgead_export.training import best_device, seeded

SMALL_TABLES = ("glass", "vertebral", "ecoli")
EPOCHS, BATCH, LEARNING_RATE = 3, 16, 5e-5


class Recipe(nn.Module):
    """[CLS], then each column's vector scaled by its number, without positions."""

    def __init__(self, name: str, columns: int) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(name)
        width = self.encoder.get_input_embeddings().embedding_dim
        self.encoder.set_input_embeddings(nn.Embedding(1, width))
        positions = self.encoder.embeddings.position_embeddings
        positions.requires_grad_(False).weight.zero_()
        self.number_vectors = nn.Parameter(0.02 * torch.randn(1 + columns, width))
        self.column_vectors = nn.Parameter(0.02 * torch.randn(1 + columns, width))
        self.head = nn.Linear(self.encoder.config.hidden_size, 1)

    def forward(self, rows: Tensor) -> Tensor:
        numbers = nn.functional.pad(rows, (1, 0))[:, :, None]
        tokens = numbers * self.number_vectors + self.column_vectors
        return self.head(self.encoder(inputs_embeds=tokens).last_hidden_state[:, 0])[:, 0]


def _fine_tune(name: str, rows: Tensor, labels: np.ndarray) -> Recipe:
    device = best_device()
    with seeded(0):
        model = Recipe(name, rows.shape[1]).to(device).train()
        optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
        loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(anomaly_weight(labels), device=device))
        marks = torch.tensor(labels).float()
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(rows)).split(BATCH):
                optimiser.zero_grad()
                loss(model(rows[batch].to(device)), marks[batch].to(device)).backward()
                optimiser.step()
    return model.cpu().eval()


def _recipe_figures(name: str, split: Split) -> dict[str, object]:
    inputs = split.train[split.test.columns]
    rows, new = (
        torch.tensor(((part - inputs.mean()) / inputs.std().replace(0, 1)).to_numpy()).float()
        for part in (inputs, split.test)
    )
    model, seconds = timed(lambda: _fine_tune(name, rows, split.train.label.to_numpy(bool)))
    with torch.no_grad():
        return {
            "flagged": (model(new) >= 0).numpy(),
            "seconds": seconds,
            "bytes": sum(each.nbytes for each in model.parameters()),
            "latency": min(timeit.repeat(lambda: model(new[:1]), number=1, repeat=10)),
        }


def _our_figures(run: Run, split: Split) -> dict[str, object]:
    verdicts, bundle = our_verdicts(run, split), split.model(run).bundle
    detector, row = edgead.load(bundle, explain="none"), split.test.iloc[0].to_dict()
    return {
        "flagged": verdicts.flagged,
        "seconds": verdicts.training_seconds,
        "bytes": len(bundle.to_bytes()),
        "latency": min(timeit.repeat(lambda: detector.score_one(row), number=1, repeat=200)),
    }


def main(
    model: Annotated[str, typer.Argument(help="A BERT-family model's name on Hugging Face.")],
    folds: Annotated[int, typer.Option(help="How many of the five folds to run.")] = 5,
) -> None:
    """Fine-tune the model on the paper's small tables, and write it beside edgead in the docs."""
    torch.set_num_threads(1)
    run, rows = Run(), []
    for table in SMALL_TABLES:
        splits = paper_splits(table)[:folds]
        labels = np.concatenate([split.labels for split in splits])
        theirs = [
            run.peer(f"{split.key}/{model}", lambda split=split: _recipe_figures(model, split))
            for split in splits
        ]
        for name, parts in (("edgead", [_our_figures(run, s) for s in splits]), (model, theirs)):
            flagged = np.concatenate([part["flagged"] for part in parts])
            measures = point_measures(labels, flagged.astype(float))
            costs = (
                f"{np.mean([part['seconds'] for part in parts]):.0f}",
                f"{parts[0]['bytes'] / 1e6:.2f}",
                f"{min(part['latency'] for part in parts) * 1e3:.2f}",
            )
            rows.append([table, name, len(labels), measures.accuracy, measures.f1, *costs])
    header = ["", "", "Test rows", "Accuracy", "F1", "Training, CPU s", "Size, MB", "One row, ms"]
    print(text := markdown(header, rows))
    page = fill(PAGE.read_text(encoding="utf-8"), "records BERT", text)
    with replacing(PAGE) as scratch:
        scratch.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
