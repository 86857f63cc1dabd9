"""The speed baseline: SSGN at the paper's size in eager PyTorch, executed as M4C-based code executes it.

Every input is padded to 20 question tokens, 100 objects and 50 OCR tokens, and greedy decoding runs the whole
decoder for each of 12 steps. The weights and the edge features are random, so only the time and the memory
are meaningful. It needs PyTorch, and prints a JSON line.

    python -m benchmarks.eager_ssgn infer --batch 1
    python -m benchmarks.eager_ssgn train --batch 8
"""

import argparse
import json
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.timing import get_peak_memory_mib, measure_median_seconds

HIDDEN_DIM, NUM_HEADS, EDGE_DIM = 768, 12, 5
WORDPIECE_VOCABULARY_SIZE, ANSWER_VOCABULARY_SIZE = 30522, 5000
QUESTION_LENGTH, OBJECT_COUNT, OCR_COUNT, STEP_COUNT = 20, 100, 50, 12
PREFIX_LENGTH = QUESTION_LENGTH + OBJECT_COUNT + OCR_COUNT
OBJECT_FEATURE_DIM = 2048 + 4  # Appearance and box.
OCR_FEATURE_DIM = 300 + 604 + 2048 + 4  # fastText, PHOC, appearance and box.
EDGE_SHAPES = {
    "ocr_to_object": (OBJECT_COUNT, OCR_COUNT),
    "object_to_ocr": (OCR_COUNT, OBJECT_COUNT),
    "object_to_object": (OBJECT_COUNT, OBJECT_COUNT),
    "ocr_to_ocr": (OCR_COUNT, OCR_COUNT),
}

type Batch = dict[str, Tensor]


def build_transformer(num_layers: int) -> nn.TransformerEncoder:
    """Build a stack of BERT-sized self-attention layers."""
    layer = nn.TransformerEncoderLayer(
        HIDDEN_DIM, NUM_HEADS, 4 * HIDDEN_DIM, activation="gelu", batch_first=True
    )
    return nn.TransformerEncoder(layer, num_layers, enable_nested_tensor=False)


class GraphConv(nn.Module):
    """Question-guided message passing over a dense edge set (Eq. 4 and 5)."""

    def __init__(self) -> None:
        super().__init__()
        self.token_score, self.edge_score = nn.Linear(HIDDEN_DIM, 1), nn.Linear(HIDDEN_DIM, 1)
        self.edge_key, self.edge_value = nn.Linear(EDGE_DIM, HIDDEN_DIM), nn.Linear(EDGE_DIM, HIDDEN_DIM)
        self.question_projection = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.sender_projection = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.self_projection = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.edge_projection = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.node_projection = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)

    def forward(self, receivers: Tensor, senders: Tensor, edges: Tensor, question: Tensor) -> Tensor:
        """Return the updated receivers.

        Args:
            receivers: `(batch_size, receiver_count, HIDDEN_DIM)`.
            senders: `(batch_size, sender_count, HIDDEN_DIM)`.
            edges: `(batch_size, receiver_count, sender_count, EDGE_DIM)`.
            question: `(batch_size, QUESTION_LENGTH, HIDDEN_DIM)`.
        """
        pooled_question = (self.token_score(question).softmax(1) * question).sum(1)
        hidden = torch.tanh(self.edge_key(edges) + self.question_projection(pooled_question)[:, None, None])
        weights = self.edge_score(hidden).softmax(2)
        edge_messages = (weights * self.edge_value(edges)).sum(2)
        node_messages = self.sender_projection(weights[..., 0] @ senders)
        return (
            self.self_projection(receivers)
            + self.edge_projection(edge_messages)
            + self.node_projection(node_messages)
        )


class EagerSSGN(nn.Module):
    """SSGN on batches from `generate_batch`, without packing, edge pruning or a key-value cache."""

    def __init__(self) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(WORDPIECE_VOCABULARY_SIZE, HIDDEN_DIM)
        self.text_encoder = build_transformer(3)
        self.object_embedding = nn.Linear(OBJECT_FEATURE_DIM, HIDDEN_DIM)
        self.ocr_embedding = nn.Linear(OCR_FEATURE_DIM, HIDDEN_DIM)
        self.encoder, self.decoder = build_transformer(2), build_transformer(4)
        self.graph_layers = nn.ModuleDict({name: GraphConv() for name in EDGE_SHAPES})
        self.prefix_projections = nn.ModuleList(nn.Linear(HIDDEN_DIM, HIDDEN_DIM) for _ in range(3))
        self.answer_projection = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.classifier = nn.Linear(HIDDEN_DIM, ANSWER_VOCABULARY_SIZE)
        self.pointer_query = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.pointer_key = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        sequence_length = PREFIX_LENGTH + STEP_COUNT
        # True masks a key: the prefix is visible to every query, and the answer is causal.
        self.attention_mask = torch.ones(sequence_length, sequence_length, dtype=torch.bool).triu(1)
        self.attention_mask[:, :PREFIX_LENGTH] = False

    def encode(self, batch: Batch) -> Tensor:
        """Return the decoder's prefix `(batch_size, PREFIX_LENGTH, HIDDEN_DIM)`."""
        embeddings = [
            self.text_encoder(self.token_embedding(batch["question"])),
            self.object_embedding(batch["objects"]),
            self.ocr_embedding(batch["ocr"]),
        ]
        states = self.encoder(torch.cat(embeddings, 1))
        question, objects, ocr = states.split([QUESTION_LENGTH, OBJECT_COUNT, OCR_COUNT], 1)

        def update_nodes(edge_set: str, receivers: Tensor, senders: Tensor) -> Tensor:
            return self.graph_layers[edge_set](receivers, senders, batch[edge_set], question)

        objects, ocr = (
            update_nodes("ocr_to_object", objects, ocr),
            update_nodes("object_to_ocr", ocr, objects),
        )
        objects = update_nodes("object_to_object", objects, objects)
        ocr = update_nodes("ocr_to_ocr", ocr, ocr)
        segments = zip(self.prefix_projections, (question, objects, ocr), strict=True)
        return torch.cat([project(segment) for project, segment in segments], 1)

    def compute_logits(self, prefix: Tensor, decoder_input_ids: Tensor) -> Tensor:
        """Return the logits `(batch_size, STEP_COUNT, ANSWER_VOCABULARY_SIZE + OCR_COUNT)`."""
        answer_embeddings = self.classifier.weight[decoder_input_ids.clamp(max=ANSWER_VOCABULARY_SIZE - 1)]
        inputs = torch.cat([prefix, self.answer_projection(answer_embeddings)], 1)
        states = self.decoder(inputs, mask=self.attention_mask)
        ocr, answer = states[:, PREFIX_LENGTH - OCR_COUNT : PREFIX_LENGTH], states[:, PREFIX_LENGTH:]
        copy_logits = self.pointer_query(answer) @ self.pointer_key(ocr).mT
        return torch.cat([self.classifier(answer), copy_logits], -1)

    @torch.inference_mode()
    def generate(self, batch: Batch) -> Tensor:
        """Decode greedily, and return the output ids `(batch_size, STEP_COUNT)`."""
        prefix = self.encode(batch)
        decoder_input_ids = prefix.new_zeros(len(prefix), STEP_COUNT, dtype=torch.long)
        for _ in range(STEP_COUNT):
            output_ids = self.compute_logits(prefix, decoder_input_ids).argmax(-1)
            decoder_input_ids[:, 1:] = output_ids[:, :-1]
        return output_ids


def generate_batch(batch_size: int) -> Batch:
    """Generate random inputs and answers of the padded sizes."""
    return {
        "question": torch.randint(WORDPIECE_VOCABULARY_SIZE, (batch_size, QUESTION_LENGTH)),
        "objects": torch.rand(batch_size, OBJECT_COUNT, OBJECT_FEATURE_DIM),
        "ocr": torch.rand(batch_size, OCR_COUNT, OCR_FEATURE_DIM),
        **{name: torch.randn(batch_size, *shape, EDGE_DIM) for name, shape in EDGE_SHAPES.items()},
        "answer": torch.randint(ANSWER_VOCABULARY_SIZE, (batch_size, STEP_COUNT)),
    }


def update_weights(optimizer: torch.optim.Optimizer, logits: Tensor, target_ids: Tensor) -> None:
    """Apply a clipped gradient step on the binary cross-entropy of `logits`."""
    targets = functional.one_hot(target_ids, logits.shape[-1]).float()
    optimizer.zero_grad()
    functional.binary_cross_entropy_with_logits(logits, targets).backward()
    nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.25)
    optimizer.step()


def measure_steps(
    run_step: Callable[[], object], batch_size: int, repeat_count: int, device: torch.device
) -> dict[str, float]:
    """Return the median rate of `run_step`, and the peak memory of the process or of its tensors on a GPU."""
    is_gpu = device.type == "cuda"

    def run_and_wait() -> None:
        run_step()
        if is_gpu:
            torch.cuda.synchronize()

    seconds = measure_median_seconds(run_and_wait, repeat_count)
    peak_mib = torch.cuda.max_memory_allocated() >> 20 if is_gpu else get_peak_memory_mib()
    return {"examples_per_second": batch_size / seconds, "peak_mib": peak_mib}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["infer", "train"])
    parser.add_argument("--batch", type=int, default=1, help="The batch size.")
    parser.add_argument("--repeats", type=int, default=5, help="The number of timed batches.")
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu or cuda.")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    is_training = arguments.job == "train"
    with arguments.device:
        model, batch = EagerSSGN().train(is_training), generate_batch(arguments.batch)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def run_train_step() -> None:
        update_weights(optimizer, model.compute_logits(model.encode(batch), batch["answer"]), batch["answer"])

    run_step = run_train_step if is_training else partial(model.generate, batch)
    print(json.dumps(measure_steps(run_step, arguments.batch, arguments.repeats, arguments.device)))


if __name__ == "__main__":
    main()
